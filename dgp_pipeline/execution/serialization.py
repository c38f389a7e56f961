"""Serialize users' functions and classes for worker processes."""

import annotationlib
import io
import types

import cloudpickle


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> object:
        if isinstance(value, types.FunctionType):
            _resolve_annotations(value)
        return super().reducer_override(value)


def _resolve_annotations(function: types.FunctionType) -> None:
    """Store the annotations as strings if they name something undefined, such as a `TYPE_CHECKING` import.

    cloudpickle reads `__annotations__`, which would raise NameError.
    """
    try:
        annotationlib.get_annotations(function)
    except NameError:
        function.__annotations__ = annotationlib.get_annotations(function, format=annotationlib.Format.STRING)


def serialize_for_worker(value: object) -> bytes:
    """Return bytes that `pickle.loads` restores, with the code of any function that a worker cannot import."""
    buffer = io.BytesIO()
    _Pickler(buffer).dump(value)
    return buffer.getvalue()
