"""Parquet files of encoded images, as the Hugging Face Hub stores them."""

import json
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from barlow.core.errors import BarlowError
from barlow.images.labels import columns
from barlow.images.readers.files import File
from barlow.images.readers.records import Notes, Record, split_mentioned, split_named


class ParquetReader:
    def __init__(self, label_column: str | None, group_column: str | None) -> None:
        self.wanted, self.group_column = label_column, group_column
        self._columns_used: set[str] = set()
        self._names_classes = False

    def read(self, file: File) -> Iterator[tuple[Record, bytes]]:
        """Yields nothing if the file has no column of images."""
        content = file.content()
        try:
            source = content if isinstance(content, str) else pa.BufferReader(content)
            yield from self._rows(pq.ParquetFile(source), file.name)
        except (pa.ArrowException, OSError) as error:
            raise BarlowError(
                f"{file.name} is not a valid parquet file ({error}). Download or write it again."
            ) from error

    def check_labels(self, records: list[Record], notes: Notes) -> None:
        """Call after the last file, since a test file may rightly have no labels."""
        if len(self._columns_used) > 1 or (self.wanted and not self._columns_used):
            found = " and ".join(sorted(self._columns_used)) or f"no column '{self.wanted}'"
            raise BarlowError(
                f"For labels, the parquet files have {found}. Set {columns.LABEL_OPTION}."
            )
        for heading in self._columns_used:
            values = [record.label for record in records if record.label]
            if self.wanted or self._names_classes or columns.like_classes(heading, values):
                notes.origins.append(f"the parquet column '{heading}'")
                continue
            for record in records:
                record.label = None
            notes.warnings.append(
                f"The parquet column '{heading}' does not look like classes, so it is not used. "
                f"If it holds them, name it with {columns.LABEL_OPTION}."
            )

    def _rows(self, table: pq.ParquetFile, file: str) -> Iterator[tuple[Record, bytes]]:
        schema = table.schema_arrow
        images = next((field.name for field in schema if _holds_images(field.type)), None)
        if images is None:
            return
        groups = columns.called(self.group_column, schema.names)
        labels = self._label_column([n for n in schema.names if n not in (images, groups)], file)
        self._columns_used.update(filter(None, [labels]))
        described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
        classes = described.get("info", {}).get("features", {}).get(labels, {}).get("names")
        self._names_classes |= bool(classes)
        used = [name for name in schema.names if name in (images, labels, groups, "split")]
        rows = (row for batch in table.iter_batches(256, columns=used) for row in batch.to_pylist())
        files_split = split_mentioned(file) or "train"
        for number, row in enumerate(rows):
            image, name = row[images], f"{file}/{number:07}"
            split = split_named(str(row.get("split"))) or files_split
            encoded = image["bytes"] if isinstance(image, dict) else image
            record = Record(name, split, _class_name(row.get(labels), classes, name))
            if (group := row.get(groups)) is not None:
                record.group = columns.value_of(str(group))
            yield record, encoded or b""

    def _label_column(self, headings: list[str], file: str) -> str | None:
        if self.wanted:
            return columns.called(self.wanted, headings)
        if len(found := columns.candidates(headings)) > 1:
            raise BarlowError(
                f"Cannot tell which column of {file} holds the labels. Set {columns.LABEL_OPTION} "
                f"to one of: {', '.join(found)}."
            )
        return found[0] if found else None


def _holds_images(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return bool(kind.get_field_index("bytes") >= 0)
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _class_name(label: object, classes: list[str] | None, row: str) -> str | None:
    if isinstance(label, str | bool):
        return str(label).strip() or None
    if label is None or (isinstance(label, int | float) and not label >= 0):
        return None
    if isinstance(label, int | float) and label % 1 == 0:
        if not classes:
            return str(int(label))
        if label < len(classes):
            return classes[int(label)]
    raise BarlowError(
        f"Row {row} has label {label!r}, which is not one of the file's classes. Correct it, or "
        f"set {columns.LABEL_OPTION}."
    )
