"""The RPC service's target file."""

from conformance.reference.alibaba.rpc import API_VERSION
from conformance.reference.alibaba.signatures import Signatures
from conformance.reference.core.messages import Json
from conformance.reference.core.server import uses
from conformance.reference.core.target import TargetFile

REGION = {"RegionId": "cn-hangzhou"}
INSTANCE = REGION | {
    "ZoneId": "cn-hangzhou-j",
    "Engine": "gpdb",
    "EngineVersion": "7.0",
    "DBInstanceMode": "StorageElastic",
    "DBInstanceDescription": "{marker}",
}
DRAWN = {"StorageSize": "{integer}", "Tag.1.Key": "purpose", "Tag.1.Value": "{text}"}


class AlibabaTarget(TargetFile):
    signatures = uses(Signatures)
    name = "Reference database service"

    def settings(self) -> Json:
        return {"contract": "alibaba"}

    def tables(self, signature: str) -> dict[str, Json]:
        callers = {account: self.caller(account, signature) for account in ("owner", "peer")}
        return {"callers": callers, "resources.instance": self.resource()}

    def caller(self, account: str, signature: str) -> Json:
        keys = {"id": self.signatures.key_id(account), "secret": self.signatures.secret(account)}
        return {"alibaba": keys | {"signature": signature}}

    def resource(self) -> Json:
        listing = self.operation("DescribeDBInstances", REGION | {"DBInstanceDescription": "{marker}"})
        invalid = self.operation("CreateDBInstance", INSTANCE | {"EngineVersion": "0.1"})
        return {
            "create": self.operation("CreateDBInstance", INSTANCE | DRAWN),
            "id": "body.DBInstanceId",
            "absent_id": "gp-0123456789abcdef",
            "read": self.operation("DescribeDBInstanceAttribute", {"DBInstanceId": "{id}"}),
            "ready": "to_array(body.Items.DBInstanceAttribute)[0].DBInstanceStatus == 'Running'",
            "list": listing | {"items": "body.Items.DBInstance", "page": {"query": "PageNumber"}},
            "delete": self.operation("DeleteDBInstance", {"DBInstanceId": "{id}"}),
            "replayed": ["body.OrderId"],
            "variations": [
                {"query": self.operation("CreateDBInstance", INSTANCE | DRAWN | change)["query"]}
                for change in ({"ZoneId": "cn-hangzhou-k"}, {"PayType": "Postpaid"})
            ],
            "invalid": [{part: value for part, value in invalid.items() if part != "request"}],
        }

    def operation(self, action: str, parameters: Json) -> Json:
        return {
            "request": "POST /",
            "query": {"Action": action, "Version": API_VERSION, "Format": "JSON"} | parameters,
        }
