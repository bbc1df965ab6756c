"""Works out a template as CloudFormation would, with its parameters, conditions and functions."""

import json
import re

from cfnlint.decode import cfn_yaml

from tests.cdk.deployed import ACCOUNT, REGION, Templates

STACK = "Shop"
STACK_ID = f"arn:aws:cloudformation:{REGION}:{ACCOUNT}:stack/{STACK}/1c2fa620-982a-11e3-aff7-50e2416294e0"
_NO_VALUE = object()


def load(text):
    return json.loads(json.dumps(cfn_yaml.loads(text)))


class Stack(Templates):
    """One template. Both branches of an Fn::If are worked out, since neither may fail."""

    def __init__(self, template, others=None, stack_id=STACK_ID, **given):
        super().__init__({STACK: template, **(others or {})})
        self._pseudo |= {"AWS::StackId": stack_id, "AWS::NoValue": _NO_VALUE}
        parameters = template.get("Parameters", {}).items()
        numbers = {name: each["Default"] for name, each in parameters if each["Type"] == "Number"}
        self._template, self._given = template, numbers | given
        self._check(given)

    def resources(self, stack, type):
        return [each for each in super().resources(stack, type) if self._holds(each.get("Condition"))]

    def value(self, stack, value):
        match value:
            case {"Ref": name} if name in self._given:
                return self._given[name]
            case {"Fn::Sub": str(text)}:
                return self._substitute(stack, text, {})
            case {"Fn::Sub": [text, variables]}:
                return self._substitute(stack, text, self.value(stack, variables))
            case {"Fn::Split": [separator, text]}:
                return self.value(stack, text).split(separator)
            case {"Fn::Select": [index, items]}:
                return self.value(stack, items)[index]
            case {"Fn::If": [condition, *branches]}:
                when_true, when_false = (self.value(stack, each) for each in branches)
                return when_true if self._holds(condition) else when_false
            case {"Fn::FindInMap": [mapping, first, second]}:
                return self._template["Mappings"][mapping][first][second]
            case {"Fn::Equals": [one, other]}:
                return self.value(stack, one) == self.value(stack, other)
            case {"Fn::Not": [inner]}:
                return not self.value(stack, inner)
            case {"Fn::Or": parts}:
                return any(self.value(stack, parts))
            case {"Fn::And": parts}:
                return all(self.value(stack, parts))
        result = super().value(stack, value)
        if isinstance(result, list):
            return [each for each in result if each is not _NO_VALUE]
        if isinstance(result, dict):
            return {key: each for key, each in result.items() if each is not _NO_VALUE}
        return result

    def _attribute(self, stack, id, attribute):
        type = self.templates[stack]["Resources"][id]["Type"]
        found = super()._attribute(stack, id, attribute)
        if type == "AWS::ECS::TaskDefinition":
            return f"{found}:3"
        if type == "AWS::IAM::Role" and attribute == "Arn":
            path = self.templates[stack]["Resources"][id]["Properties"].get("Path", "/")
            return found.replace(":role/", f":role{self.value(stack, path)}")
        has_id = type in ("AWS::Events::Connection", "AWS::Events::ApiDestination") and attribute == "Arn"
        return f"{found}/0a1b" if has_id else found

    def _holds(self, condition):
        return condition is None or self.value(STACK, self._template["Conditions"][condition])

    def _substitute(self, stack, text, variables):
        def lookup(match):
            name = match[1]
            reference = {"Fn::GetAtt": name.split(".", 1)} if "." in name else {"Ref": name}
            return str(variables[name] if name in variables else self.value(stack, reference))

        return re.sub(r"\{\{resolve:(.*)\}\}", r"\1", re.sub(r"\$\{([^}]+)\}", lookup, text))

    def _check(self, given):
        for name, value in given.items():
            parameter = self._template["Parameters"][name]
            too_long = len(value) > parameter.get("MaxLength", 4096)
            if too_long or not re.fullmatch(parameter.get("AllowedPattern", ".*"), value):
                raise ValueError(f"{name} {parameter['ConstraintDescription']}")
        for rule in self._template.get("Rules", {}).values():
            if "RuleCondition" in rule and self.value(STACK, rule["RuleCondition"]):
                for assertion in rule["Assertions"]:
                    if not self.value(STACK, assertion["Assert"]):
                        raise ValueError(assertion["AssertDescription"])
        self.value(STACK, self._template["Resources"])
