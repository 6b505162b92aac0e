// A step's condition as "this value, compared with that one". Any other stays an expression.
import { el, faultsAt, field, select } from "../agents/controls.js";
import { asValue, referenceField } from "./workflow-fields.js";

const TESTS = [
  ["yes", "is yes or has a value"],
  ["no", "is no, 0 or empty"],
  ["==", "is"],
  ["!=", "is not"],
  [">", "is more than"],
  [">=", "is at least"],
  ["<", "is less than"],
  ["<=", "is at most"],
  ["contains", "contains"],
];
const YES_OR_NO = new Map([["yes", true], ["true", true], ["no", false], ["false", false]]);
const PATH = String.raw`[\w.\[\]*"]*`;
const OPERAND = `${PATH}|\`(?:\\\\.|[^\`\\\\])*\``;
const SHAPES = [
  `(?<left>${PATH})`,
  `!\\((?<left>${PATH})(?<no>)\\)`,
  `(?<left>${PATH}) (?<test>[=!<>]=|[<>]) (?<right>${OPERAND})`,
  `(?<test>contains)\\((?<left>${PATH}), (?<right>${OPERAND})\\)`,
].map((shape) => new RegExp(`^${shape}$`));

const inside = (text) => text.match(/^\s*\{\{\s*(.*?)\s*\}\}\s*$/s)?.[1];
const braced = (path) => path && `{{ ${path} }}`;

// The type that the other side must have, or nothing if that is not known.
const typeToCompare = (keyTree, test) => (test === "contains" && Array.isArray(keyTree) ? keyTree[0] : keyTree);

function read(condition, keyTreeOf) {
  const found = SHAPES.map((shape) => shape.exec(inside(condition) ?? "?")).find(Boolean)?.groups;
  if (!found) return null;
  const [left, test] = [braced(found.left), found.test ?? ("no" in found ? "no" : "yes")];
  if (!found.right?.startsWith("`")) return { left, test, right: braced(found.right ?? "") };
  const json = found.right.slice(1, -1).replaceAll("\\`", "`");
  const value = asValue(json);
  // Text that would be read back as a number keeps its quotes.
  const staysText = typeof value === "string" && asValue(value, typeToCompare(keyTreeOf(left), test)) === value;
  return { left, test, right: staysText ? value : json };
}

function write({ left, test, right }, keyTreeOf) {
  const subject = inside(left) ?? left.trim();
  const type = typeToCompare(keyTreeOf(braced(subject)), test);
  const value = (type === "boolean" ? YES_OR_NO.get(right.trim().toLowerCase()) : null) ?? asValue(right, type);
  const other = inside(right) ?? `\`${JSON.stringify(value).replaceAll("`", "\\`")}\``;
  const shapes = { yes: subject, no: `!(${subject})`, contains: `contains(${subject}, ${other})` };
  return `{{ ${subject && (shapes[test] ?? `${subject} ${test} ${other}`)} }}`;
}

// `keyTreeOf(reference)` tells a value's type, which what is typed beside it then takes.
export function conditionFields(condition, set, { menu, place, keyTreeOf }) {
  const parts = read(condition, keyTreeOf);
  if (!parts) return referenceField("Condition", condition, set, { menu, place });
  const setter = (name) => (value) => {
    parts[name] = value;
    right.hidden = ["yes", "no"].includes(parts.test);
    set(write(parts, keyTreeOf));
  };
  const right = referenceField("Compared with", parts.right, setter("right"), { menu, replaces: true });
  right.hidden = ["yes", "no"].includes(parts.test);
  const left = referenceField("Value to check", parts.left, setter("left"), { menu, replaces: true });
  const test = field("Test", select(TESTS, parts.test, setter("test")));
  return el("div", { class: "stack tight" }, el("div", { class: "field-pair" }, left, test, right), faultsAt(...place));
}
