"""Tables of numbers in files, for the commands and the experiments."""

from fastnn._core.extras import import_extra

for _module in ("pyarrow", "charset_normalizer"):
    import_extra(_module, "cli")

from fastnn.tables.layout import Format  # noqa: E402
from fastnn.tables.table import Examples, Table  # noqa: E402
from fastnn.tables.writing import write_table  # noqa: E402

__all__ = ["Examples", "Format", "Table", "write_table"]
