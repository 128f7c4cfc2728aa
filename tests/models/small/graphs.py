"""Small settings for the shared suite, by network name; `NAME:CASE` tries a network another way."""

SMALL = {}
