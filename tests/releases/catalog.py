"""EC2's image catalogue behind real boto3 clients, with what moto lacks: pages and deprecation."""

from fnmatch import fnmatchcase
from types import SimpleNamespace

EKS = "602401143452"
OWN = "111122223333"
STRANGER = "999988887777"


def eks_name(date, k8s="1.34", variant="x86_64-nvidia"):
    return f"amazon-eks-node-al2023-{variant}-{k8s}-v{date}"


class Refusal(Exception):
    pass


class Catalog:
    def __init__(self):
        self.images, self.parameters, self.calls, self.refusals = [], {}, [], {}
        self.allowed_amis = "disabled"

    def add(self, name, owner=EKS, **fields):
        image_id = f"ami-{len(self.images) + 1:017x}"
        self.images.append(
            {
                "ImageId": image_id,
                "Name": name,
                "OwnerId": owner,
                "State": "available",
                "Architecture": "arm64" if "arm64" in name.lower() else "x86_64",
                "CreationDate": f"2025-01-01T00:00:{len(self.images):02}.000Z",
                **fields,
            }
        )
        return image_id

    def answer(self, operation, parameters):
        self.calls.append((operation, parameters))
        try:
            if operation in self.refusals:
                raise Refusal(self.refusals[operation])
            return SimpleNamespace(status_code=200), self._reply(operation, parameters)
        except Refusal as refusal:
            error = {"Code": str(refusal), "Message": "refused"}
            return SimpleNamespace(status_code=400), {"Error": error}

    def _reply(self, operation, parameters):
        if operation == "GetAllowedImagesSettings":
            return {"State": self.allowed_amis}
        if operation == "GetParameter":
            if parameters["Name"] not in self.parameters:
                raise Refusal("ParameterNotFound")
            return {"Parameter": {"Value": self.parameters[parameters["Name"]]}}
        if "ImageIds" in parameters:
            found = [each for each in self.images if each["ImageId"] in parameters["ImageIds"]]
            if len(found) < len(parameters["ImageIds"]):
                raise Refusal("InvalidAMIID.NotFound")
            return {"Images": found}
        return self._search(**parameters)

    def _search(self, Owners, Filters=(), IncludeDeprecated=False, NextToken="0", **_):  # noqa: N803
        owners = {OWN if owner == "self" else owner for owner in Owners}
        found = [
            image
            for image in reversed(self.images)
            if owners & {image["OwnerId"], image.get("ImageOwnerAlias")}
            and (IncludeDeprecated or "DeprecationTime" not in image)
            and all(any(fnmatchcase(image["Name"], glob) for glob in f["Values"]) for f in Filters)
        ]
        start = int(NextToken)
        more = {"NextToken": str(start + 2)} if start + 2 < len(found) else {}
        return {"Images": found[start : start + 2], **more}
