"""From a config and labelled files to a run."""
