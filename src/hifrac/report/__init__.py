"""The HTML pages that commands write, one module each, and the figures and style that they share."""
