"""The bundled configs, installed as `jaxpc.configs`."""
