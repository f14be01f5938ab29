"""The bundled detectors."""
