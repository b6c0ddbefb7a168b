"""The exceptions, under the names that PBS gives them."""


class UnsetAttributeNameError(AttributeError):
    """A name that this module or one of its objects lacks."""


class UnsetResourceNameError(AttributeError, KeyError):
    """A resource that the cluster lacks."""

    def __str__(self) -> str:
        return str(self.args[0])


class EventIncompatibleError(AttributeError):
    """Something that only other events have."""


class BadAttributeValueError(ValueError):
    """A value that an attribute cannot have, or an attribute that cannot be set."""


class BadResourceValueError(BadAttributeValueError):
    """A value that a resource cannot have."""


class BadAttributeValueTypeError(TypeError):
    """A value of the wrong type for an attribute."""


class BadResourceValueTypeError(BadAttributeValueTypeError):
    """A value of the wrong type for a resource."""


class ServerUnavailableError(RuntimeError):
    """A question that the server did not answer."""
