"""The colors that all figures share."""

COLORS = ["#3b6fb6", "#e07b28", "#3a9a5c", "#9a4fb0", "#c0392b", "#7f8c8d"]
GREY = "#6b7280"
