from pawl.domain.errors import PawlError


class LabError(PawlError):
    """The lab, or something deployed in it, did not do as asked."""
