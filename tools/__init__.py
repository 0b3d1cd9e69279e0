"""`xptx-opt`, `xptx-run`, and the plugin that offers xptx to xDSL's own tools."""

__all__: list[str] = []
