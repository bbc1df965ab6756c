"""Parses a module, and works out its expressions as Terraform's documentation defines them."""

import hashlib
import json
import operator
import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import hcl2
from lark import Tree

from tests.cdk.deployed import arn

_OPERATORS = {
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<=": operator.le,
    "-": operator.sub,
    "&&": operator.and_,
    "||": operator.or_,
}
_GENERATED = "2027010100000000000000000a"  # What the provider adds to a name_prefix.


class Block(NamedTuple):
    kind: str
    labels: list[str]
    arguments: dict[str, Tree]
    blocks: list["Block"]


def parse(text) -> list[Block]:
    return _block("file", [], hcl2.parses_to_tree(text).children[0]).blocks


def _block(kind, labels, body):
    block = Block(kind, labels, {}, [])
    for each in _parts(body):
        name, *middle, last = _parts(each)
        if each.data == "attribute":
            assert _name(name) not in block.arguments
            block.arguments[_name(name)] = last
        else:
            block.blocks.append(_block(_name(name), [Module.constant(label) for label in middle], last))
    return block


def _parts(tree):
    return [each for each in tree.children if isinstance(each, Tree) and each.data != "new_line_or_comment"]


def _name(tree):
    return str(tree.children[0]).strip()


def _flatten(items):
    return [leaf for each in items for leaf in (_flatten(each) if isinstance(each, list) else [each])]


def _regex(pattern, text):
    return re.findall(pattern.replace("$", r"\Z"), text)


def _replace(text, old, new):
    is_pattern = len(old) > 1 and old[0] == old[-1] == "/"
    return re.sub(old[1:-1], new, text) if is_pattern else text.replace(old, new)


def _slice(items, start, end):
    assert start <= end <= len(items)
    return items[start:end]


_FUNCTIONS = {
    "alltrue": all,
    "concat": lambda *lists: [item for each in lists for item in each],
    "contains": operator.contains,
    "distinct": lambda items: list(dict.fromkeys(items)),
    "file": lambda path: Path(path).read_text(encoding="utf-8"),
    "filemd5": lambda path: hashlib.md5(Path(path).read_bytes()).hexdigest(),
    "flatten": _flatten,
    "join": str.join,
    "jsondecode": json.loads,
    "jsonencode": json.dumps,
    "length": len,
    "merge": operator.or_,
    "nonsensitive": str,
    "regex": lambda pattern, text: _regex(pattern, text)[0],
    "regexall": _regex,
    "replace": _replace,
    "sha256": lambda text: hashlib.sha256(text.encode()).hexdigest(),
    "slice": _slice,
    "split": lambda separator, text: text.split(separator),
    "substr": lambda text, start, length: text[start : start + length],
    "trimsuffix": str.removesuffix,
}


class _Namespace(NamedTuple):
    """A name such as `local`, whose attributes are worked out when they are used."""

    lookup: Any

    def __getitem__(self, name):
        return self.lookup(name)


class Module:
    """A module with its variables set. Raises ValueError with the message of a check that fails."""

    def __init__(self, text, folder=Path(), /, **given):
        self.blocks, self._folder = parse(text), folder
        self._made = []  # Each instance of a resource, after those that it refers to.
        self.read = set()  # Each type of resource, with an attribute of it that the module reads.
        variables = {each.labels[0]: each for each in self._all("variable")}
        assert given.keys() <= variables.keys()
        defaults = {name: each.arguments["default"] for name, each in variables.items() if name not in given}
        locals_ = {name: tree for each in self._all("locals") for name, tree in each.arguments.items()}
        self._instances = cache(self._build)
        self._modules = cache(self._use)
        self._scope = {
            "path": {"module": str(folder)},
            "module": _Namespace(self._modules),
            "var": {name: self.constant(tree) for name, tree in defaults.items()} | given,
            "local": _Namespace(cache(lambda name: self.value(locals_[name], self._scope))),
            "data": _Namespace(lambda type: _Namespace(lambda name: self._instances("data", type, name))),
        }
        for type in {each.labels[0] for each in self._all("resource")}:
            self._scope[type] = _Namespace(lambda name, type=type: self._instances("resource", type, name))
        self._check(check for each in variables.values() for check in each.blocks)
        lifecycles = [
            inner for each in self._all("resource") for inner in each.blocks if inner.kind == "lifecycle"
        ]
        self._check(check for each in lifecycles for check in each.blocks)

    @classmethod
    def constant(cls, tree):
        return cls.value(object.__new__(cls), tree, {})

    def resources(self):
        """The type and attributes of each instance, also in its modules, in the order of making."""
        for block in self._all("module"):
            self._modules(*block.labels)
        for block in self._all("resource"):
            self._instances("resource", *block.labels)
        return self._made

    def outputs(self):
        return {
            each.labels[0]: self.value(each.arguments["value"], self._scope) for each in self._all("output")
        }

    def _all(self, kind):
        return [each for each in self.blocks if each.kind == kind]

    def _check(self, checks):
        for check in checks:
            if not self.value(check.arguments["condition"], self._scope):
                raise ValueError(self.constant(check.arguments["error_message"]))

    def _use(self, name):
        """Makes the resources of a `module` block, and returns its outputs."""
        [block] = (each for each in self._all("module") if each.labels == [name])
        inputs = self._values(block, self._scope)
        source = self._folder / inputs.pop("source")
        module = Module("".join(each.read_text() for each in source.glob("*.tf")), source, **inputs)
        self._made += module.resources()
        return module.outputs()

    def _build(self, kind, type, name):
        [block] = (each for each in self._all(kind) if each.labels == [type, name])
        if "count" not in block.arguments:
            return self._instance(block, self._scope)
        count = self.value(block.arguments["count"], self._scope)
        return [self._instance(block, self._scope | {"count": {"index": n}}) for n in range(count)]

    def _instance(self, block, scope):
        values = self._values(block, scope)
        if "name_prefix" in values:
            values["name"] = values["name_prefix"] + _GENERATED
        type, name = block.labels[0], values.get("name")
        computed = {
            "aws_sqs_queue": {"arn": arn("sqs", f"{name}"), "url": name},
            "aws_iam_role": {"arn": arn("iam", f"role{values.get('path', '/')}{name}")},
            "aws_cloudwatch_event_rule": {"arn": arn("events", f"rule/{name}")},
            "aws_lambda_function": {"arn": arn("lambda", f"function:{values.get('function_name')}")},
            "aws_sfn_state_machine": {"arn": arn("states", f"stateMachine:{name}")},
            "aws_ssm_parameter": {"value": f"ssm:{name}"},
        }
        instance = computed.get(type, {}) | values | {"_type": f"{block.kind}.{type}"}
        if block.kind == "resource":
            self._made.append((type, instance))
        return instance

    def _values(self, block, scope):
        values = {name: self.value(tree, scope) for name, tree in block.arguments.items()}
        inner = {each.kind: self._values(each, scope) for each in block.blocks if each.kind != "precondition"}
        return {name: value for name, value in values.items() if value is not None} | inner

    def value(self, tree, scope):
        parts = _parts(tree)
        match tree.data, parts:
            case "expr_term" | "interpolation" | "for_cond", [inner]:
                return self.value(inner, scope)
            case "identifier", _:
                return scope[_name(tree)]
            case "int_lit" | "literal_value", _:
                return json.loads(_name(tree))
            case "string", _:
                return "".join(str(self.value(each, scope)) for each in parts)
            case "string_part", _:
                return self.value(parts[0], scope) if parts else json.loads(f'"{tree.children[0]}"')
            case "tuple", _:
                return [self.value(each, scope) for each in parts]
            case "object", _:
                return {self._key(key, scope): self.value(each, scope) for key, each in map(_parts, parts)}
            case "get_attr_expr_term" | "index_expr_term", [subject, step]:
                return self._step(self.value(subject, scope), step, scope)
            case "full_splat_expr_term", [subject, splat]:
                [step] = _parts(splat)
                return [self._step(each, step, scope) for each in self.value(subject, scope)]
            case "conditional", [condition, *branches]:
                # Both, since Terraform wants them to be of one type.
                when_true, when_false = (self.value(each, scope) for each in branches)
                assert None in (when_true, when_false) or type(when_true) is type(when_false)
                return when_true if self.value(condition, scope) else when_false
            case "binary_op", [left, term]:
                sign, right = _parts(term)
                return _OPERATORS[_name(sign)](self.value(left, scope), self.value(right, scope))
            case "function_call", [name, arguments]:
                return self._call(_name(name), _parts(arguments), scope)
            case "for_tuple_expr", [intro, item, *condition]:
                return [self.value(item, each) for each in self._each(intro, condition, scope)]
            case "for_object_expr", [intro, key, item, *condition]:
                scopes = self._each(intro, condition, scope)
                return {self.value(key, each): self.value(item, each) for each in scopes}
        raise NotImplementedError(tree.data)

    def _key(self, key, scope):
        [inner] = _parts(_parts(key)[0]) or _parts(key)
        return _name(inner) if inner.data in ("identifier", "keyword") else self.value(inner, scope)

    def _step(self, subject, step, scope):
        [inner] = _parts(step)
        key = _name(inner) if step.data == "get_attr" else self.value(inner, scope)
        if isinstance(subject, dict) and "_type" in subject:
            self.read.add((subject["_type"], key))
        return subject[key]

    def _call(self, name, arguments, scope):
        if name != "can":
            return _FUNCTIONS[name](*(self.value(each, scope) for each in arguments))
        try:
            self.value(*arguments, scope)
        except IndexError:
            return False
        return True

    def _each(self, intro, condition, scope):
        *names, collection = _parts(intro)
        items = self.value(collection, scope)
        for pair in sorted(items.items()) if isinstance(items, dict) else enumerate(items):
            inner = scope | dict(zip(map(_name, names), pair[-len(names) :], strict=True))
            if all(self.value(each, inner) for each in condition):
                yield inner


_AS_CLOUDFORMATION = {
    "aws_sqs_queue": "SQS::Queue name=QueueName message_retention_seconds=MessageRetentionPeriod "
    "visibility_timeout_seconds=VisibilityTimeout kms_master_key_id sqs_managed_sse_enabled",
    "aws_sqs_queue_policy": "SQS::QueuePolicy queue_url=Queues policy=PolicyDocument",
    "aws_lambda_event_source_mapping": "Lambda::EventSourceMapping event_source_arn function_name batch_size "
    "maximum_batching_window_in_seconds function_response_types scaling_config",
    "aws_ssm_parameter": "SSM::Parameter name description type value",
    "aws_iam_role": "IAM::Role name=RoleName path description assume_role_policy=AssumeRolePolicyDocument",
    "aws_iam_role_policy": "IAM::Policy name=PolicyName role=Roles policy=PolicyDocument",
    "aws_sfn_state_machine": "StepFunctions::StateMachine name=StateMachineName type=StateMachineType "
    "role_arn definition",
    "aws_cloudwatch_metric_alarm": "CloudWatch::Alarm alarm_name alarm_description alarm_actions namespace "
    "metric_name dimensions statistic period threshold comparison_operator datapoints_to_alarm "
    "evaluation_periods treat_missing_data",
    # Those of the manual's example.
    "aws_cloudwatch_event_rule": "Events::Rule name event_pattern",
    "aws_lambda_function": "Lambda::Function function_name role runtime handler filename=Code",
    "aws_lambda_permission": "Lambda::Permission function_name action principal source_arn",
    "aws_lambda_function_event_invoke_config": "Lambda::EventInvokeConfig function_name destination_config",
}
# What the provider chooses if it is not told, and CloudFormation demands.
_DEFAULTS = {
    "aws_iam_role_policy": {"PolicyName": f"terraform-{_GENERATED}"},
    "aws_lambda_function_event_invoke_config": {"Qualifier": "$LATEST"},
}
_NOT_PROPERTIES = {"_type", "arn", "url", "name_prefix", "count", "depends_on", "lifecycle"}


def as_template(module):
    """The template that would make the same resources, one after another."""
    resources = {}
    for type, values in module.resources():
        if type == "aws_cloudwatch_event_target":
            _add_to_its_rule(resources, values)
            continue
        cfn_type, *pairs = _AS_CLOUDFORMATION[type].split()
        names = {ours: theirs or _pascal(ours) for ours, _, theirs in (each.partition("=") for each in pairs)}
        properties = _DEFAULTS.get(type, {}) | {
            names[key]: _property(names[key], values[key]) for key in values.keys() - _NOT_PROPERTIES
        }
        kept = {"DeletionPolicy": "RetainExceptOnCreate"} if values.get("lifecycle") else {}
        resource = {"Type": f"AWS::{cfn_type}", "Properties": properties, "DependsOn": [*resources][-1:]}
        resources[f"Resource{len(resources)}"] = resource | kept
    return {"Resources": resources}


def _add_to_its_rule(resources, target):
    """In CloudFormation, a target is no resource of its own."""
    rules = (each["Properties"] for each in resources.values() if each["Type"] == "AWS::Events::Rule")
    [rule] = (each for each in rules if each["Name"] == target["rule"])
    fields = {key: value for key, value in target.items() if key not in ("_type", "rule")}
    rule.setdefault("Targets", []).append({"Id": f"terraform-{_GENERATED}", **_nested(fields)})


def _nested(value):
    return {_pascal(key): _nested(each) for key, each in value.items()} if isinstance(value, dict) else value


def _pascal(name):
    return name.title().replace("_", "")


def _property(name, value):
    if name.endswith(("Document", "Definition", "Pattern")):
        return json.loads(value)
    if name == "Dimensions":
        return [{"Name": key, "Value": each} for key, each in value.items()]
    if name == "Code":
        return {"ZipFile": Path(value).read_text()}
    return [value] if name in ("Queues", "Roles") else _nested(value)
