"""The base classes of options, which are checked, and of answers, which are not."""

from typing import TYPE_CHECKING, Any, Self, TypeVar, dataclass_transform

from pydantic import BaseModel, ConfigDict, Field

# A list to callers. While a response is being built it may be a NumPy array, which is written with no copy.
if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import NDArray
    from pydantic._internal._model_construction import ModelMetaclass

    Item = TypeVar("Item")
    Array = Sequence[Item] | NDArray[Any]
else:
    Array = list
    ModelMetaclass = type(BaseModel)


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


@dataclass_transform(kw_only_default=True, field_specifiers=(Field,))
class _Unchecked(ModelMetaclass):
    """Makes calling a model as cheap as making a dict, where `model_construct` would visit every field."""

    def __call__(cls, /, **fields: Any) -> Any:
        answer: Any = object.__new__(cls)  # type: ignore[arg-type]
        object.__setattr__(answer, "__dict__", fields)
        return answer


class Answer(BaseModel, metaclass=_Unchecked):
    # A response or a part of one. mypy checks the fields, so the constructor does not; `model_validate` does.
    # An optional field that is not passed is left out of the JSON, and reads as its default.

    model_config = ConfigDict(use_attribute_docstrings=True, defer_build=True)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            # Pydantic's own attributes are made only if it asks for them.
            if name == "__pydantic_fields_set__":
                return set(vars(self))
            if name in ("__pydantic_extra__", "__pydantic_private__"):
                return None
            field = type(self).__pydantic_fields__.get(name)
            return super().__getattr__(name) if field is None or field.is_required() else field.default

    @classmethod
    def joined(cls, *parts: "Answer | None") -> Self:
        """One answer with the fields of all its parts, which are instances of its base classes."""
        fields: dict[str, Any] = {}
        for part in parts:
            if part is not None:
                fields.update(vars(part))
        return cls(**fields)

    def updated(self, **changes: Any) -> Self:
        """A copy with some fields set."""
        return type(self)(**vars(self) | changes)

    def without(self, *names: str) -> Self:
        """A copy that leaves some fields out."""
        return type(self)(**{name: value for name, value in vars(self).items() if name not in names})

    def reordered(self, order: Any) -> Self:
        """A copy whose lists by cluster are in another order, if it is a method's figures and has any."""
        return self

    def sparse(self, *asked_for: str) -> Self:
        """A copy that leaves out the optional fields that are None, but for those that were asked for."""
        declared = type(self).__pydantic_fields__
        fields = {
            name: value
            for name, value in vars(self).items()
            if value is not None or name in asked_for or declared[name].is_required()
        }
        return type(self)(**fields)


class Stored(Answer):
    # A part of a `model`: written by the service, and checked as options are when it comes back.
    model_config = Options.model_config
