"""A location is the s3:// address of a payload, with its region if that is not the deployment's own."""

_IN_REGION = "?region="


def in_region(address: str, region: str) -> str:
    return f"{address}{_IN_REGION}{region}" if region else address


def address_of(location: str) -> str:
    return location.partition(_IN_REGION)[0]


def region_of(location: str) -> str:
    """Empty for the deployment's own region."""
    return location.partition(_IN_REGION)[2]


def beside(location: str, name: object) -> str:
    """The location of an object of that name in the same folder."""
    folder = address_of(location).rpartition("/")[0]
    return in_region(f"{folder}/{name}", region_of(location))
