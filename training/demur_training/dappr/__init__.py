"""Classification by DAPPr."""
