"""The matrix: the one place that says what runs where."""

from harness.matrix.load import load_matrix, load_matrix_if_any, matrix_path
from harness.matrix.schema import Lane, Matrix

__all__ = ["Lane", "Matrix", "load_matrix", "load_matrix_if_any", "matrix_path"]
