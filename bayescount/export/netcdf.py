"""A fit as one netCDF file. Nothing in it is pickled, and nothing in it is run.

Beside the groups that ArviZ reads, the group `bayescount` holds a JSON description with its arrays,
the model's columns of the data as Parquet, the coefficients, and a checksum of them all.
"""

import hashlib
import io
import json
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pyarrow import parquet

from bayescount.arrays import Array
from bayescount.atomic_write import write_atomically
from bayescount.data.selection import find_occurring_rows
from bayescount.errors import FileError
from bayescount.estimates.base import Estimate
from bayescount.estimates.draws import Draws
from bayescount.estimates.mode import Mode
from bayescount.export.arviz import build_tree
from bayescount.export.migrations import migrate_format_1
from bayescount.export.records import decode_definition, encode_value
from bayescount.formula.columns import convert_to_factor
from bayescount.formula.evaluation import Evaluator
from bayescount.formula.parsing import list_referenced_columns
from bayescount.optimization.mode import Optimum
from bayescount.samplers.base import SamplingResult
from bayescount.samplers.diagnostics import Diagnostics, WeightDiagnostics
from bayescount.specification import Specification
from bayescount.specification.definition import Definition
from bayescount.specification.specification import attach_rows

FORMAT_VERSION = 2
_GROUP, _ARRAY_KEY = "bayescount", "$array"


def write_fit(
    path: str | Path, estimate: Estimate, random_seed: int | None, steps: pd.DataFrame | None
) -> None:
    """Write the file atomically. `steps` is the path of a stepwise search."""
    import xarray as xr

    model, fields = estimate.model, estimate.to_record()
    fields["method"] = estimate.method
    arrays = {name: fields.pop(name) for name in [*fields] if isinstance(fields[name], np.ndarray)}
    data = model.data[model.columns]
    is_used = np.isin(np.arange(len(model.data)), model.row_indices)
    # Text in a dropped row must not turn a column of numbers into text.
    masked = {name: data[name].where(is_used) for name in data if data[name].dtype == object}
    arrays["data"] = _to_parquet(data.assign(**masked))
    if steps is not None:
        arrays["path"] = _to_parquet(steps)
    priors = {name: replace(x, matrix=None) for name, x in model.parameterization.priors.items()}
    definition = encode_value(replace(model.definition, resolved_priors=priors))
    description = {"model": definition, "is_used": is_used, "source": fields}
    description["random_seed"] = random_seed
    text, arrays["model_arrays"] = _encode_description(description)
    header = {
        "format_version": FORMAT_VERSION,
        "written_by": version("bayescount"),
        "description": text,
        "sha256": _compute_checksum(text, arrays),
    }
    variables = {name: ([f"{name}_{i}" for i in range(x.ndim)], x) for name, x in arrays.items()}
    tree = build_tree(estimate, {}) if isinstance(estimate, Draws) else xr.DataTree()
    tree[_GROUP] = xr.Dataset(variables, attrs=header)
    with write_atomically(path) as temporary_path:
        tree.to_netcdf(temporary_path, engine="h5netcdf")


def read_fit(path: str | Path) -> tuple[Estimate, int | None, pd.DataFrame | None]:
    """Read what `write_fit` wrote."""
    import xarray as xr

    name, location = repr(str(path)), Path(path).expanduser()
    if not location.is_file():
        raise FileError(f"There is no file {name}.")
    damage_error = FileError(
        f"{name} is damaged, or is not a saved fit. Use a copy that fit.save wrote."
    )
    try:
        tree = xr.load_datatree(location, engine="h5netcdf")
        header = tree[_GROUP].attrs
        arrays = {str(key): values.to_numpy() for key, values in tree[_GROUP].data_vars.items()}
        is_newer = header["format_version"] > FORMAT_VERSION
        is_intact = is_newer or header["sha256"] == _compute_checksum(header["description"], arrays)
    except Exception as error:  # HDF5 reports damage as errors of many types
        raise damage_error from error
    if is_newer:
        raise FileError(
            f"{name} has format version {header['format_version']}, from a newer bayescount; this "
            f"one reads up to version {FORMAT_VERSION}. Upgrade bayescount."
        )
    if not is_intact:
        raise damage_error
    if header["format_version"] == 1:
        description = json.loads(header["description"])
        model = migrate_format_1(description, arrays)
    else:
        description = _decode_description(header["description"], arrays["model_arrays"])
        data = _from_parquet(arrays["data"])
        try:
            definition = decode_definition(description["model"], data.columns)
        except TypeError as error:  # a record with other fields than its type has
            raise damage_error from error
        model = _restore_rows(definition, data, description["is_used"])
    del tree[_GROUP]
    steps = _from_parquet(arrays["path"]) if "path" in arrays else None
    return (
        _restore_estimate(model, description["source"] | arrays, tree),
        description["random_seed"],
        steps,
    )


def _restore_rows(definition: Definition, data: pd.DataFrame, is_used: Array) -> Specification:
    list_referenced_columns([definition.formula, definition.dispersion], data.columns)  # validates
    indices = np.flatnonzero(is_used)
    indices, frequency = find_occurring_rows(data, indices, definition.roles.frequency)
    rows, response = Evaluator(data.iloc[indices], definition.states), definition.response
    if levels := definition.response_levels:
        y = 1.0 * (rows.read_levels(response) == levels[1])
    else:
        y = rows.evaluate_numeric(response, "response")
    return attach_rows(definition, data, indices, y, frequency)


def _restore_estimate(model: Specification, fields: dict[str, Any], tree: Any) -> Estimate:
    if "root" in fields:
        optimum = Optimum(*(fields[name] for name in Optimum._fields))
        return Mode(model, fields["method"], optimum, fields["df"], fields["errors"])
    fields["diagnostics"] = Diagnostics(*fields["diagnostics"])
    fields["weights"] = fields["weights"] and WeightDiagnostics(*fields["weights"])
    sampling = SamplingResult(*(fields[name] for name in SamplingResult._fields))
    return Draws(model, fields["method"], sampling, tree if sampling.sampler == "pymc" else None)


def _encode_description(description: dict[str, Any]) -> tuple[str, Array]:
    """JSON in which each array is `{"$array": name}`, and the bytes of those arrays as NPZ."""
    arrays: list[Array] = []

    def encode_array(array: Array) -> dict[str, str]:
        arrays.append(array)
        return {_ARRAY_KEY: f"arr_{len(arrays) - 1}"}

    text = json.dumps(description, default=encode_array)
    np.savez_compressed(archive := io.BytesIO(), *arrays)
    return text, np.frombuffer(archive.getvalue(), dtype=np.uint8)


def _decode_description(text: str, archive: Array) -> dict[str, Any]:
    def decode_array(entry: dict[str, Any]) -> Any:
        return arrays[entry[_ARRAY_KEY]] if _ARRAY_KEY in entry else entry

    with np.load(io.BytesIO(archive.tobytes()), allow_pickle=False) as arrays:
        return json.loads(text, object_hook=decode_array)


def _to_parquet(frame: pd.DataFrame) -> Array:
    """Parquet rejects numbers mixed with text, which a model reads as text anyway."""

    def convert_mixed(values: Any) -> Any:
        is_mixed = pd.api.types.infer_dtype(values) in ("mixed", "mixed-integer")
        return values.map(str, na_action="ignore") if is_mixed else values

    columns = {}
    for name, column in frame.items():
        # Parquet keeps the order of categories only where they are text.
        is_factor = isinstance(column.dtype, pd.CategoricalDtype)
        columns[name] = (
            convert_to_factor(column.array) if is_factor else convert_mixed(column).array
        )
    levels = (frame.index.get_level_values(i) for i in range(frame.index.nlevels))
    index_levels = []
    for level in levels:
        is_encoded = str(level.dtype).startswith(("category", "dictionary"))
        plain = pd.Index(np.asarray(level), name=level.name) if is_encoded else level
        index_levels.append(convert_mixed(plain))
    index = pd.MultiIndex.from_arrays(index_levels) if len(index_levels) > 1 else index_levels[0]
    return np.frombuffer(pd.DataFrame(columns, index, copy=False).to_parquet(), dtype=np.uint8)


def _from_parquet(raw: Array) -> pd.DataFrame:
    # As floats, long integer labels in a column with a missing value would merge.
    return parquet.read_table(io.BytesIO(raw.tobytes())).to_pandas(integer_object_nulls=True)


def _compute_checksum(text: str, arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(arrays):
        digest.update(np.ascontiguousarray(arrays[name], arrays[name].dtype.newbyteorder("<")))
    return digest.hexdigest()
