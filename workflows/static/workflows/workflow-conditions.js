// A step's condition as "this value, compared with that one". Any other stays an expression.
import { asValue, el, faultsAt, field, referenceField, select } from "./workflow-fields.js";

const TESTS = [
  ["yes", "is yes or has a value"],
  ["no", "is no or empty"],
  ["==", "is"],
  ["!=", "is not"],
  [">", "is more than"],
  [">=", "is at least"],
  ["<", "is less than"],
  ["<=", "is at most"],
  ["contains", "contains"],
];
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

function read(condition) {
  const found = SHAPES.map((shape) => shape.exec(inside(condition) ?? "?")).find(Boolean)?.groups;
  if (!found) return null;
  const test = found.test ?? ("no" in found ? "no" : "yes");
  if (!found.right?.startsWith("`")) return { left: braced(found.left), test, right: braced(found.right ?? "") };
  const json = found.right.slice(1, -1).replaceAll("\\`", "`");
  const value = asValue(json);
  // Text that looks like a number keeps its quotes, so that it stays text.
  return { left: braced(found.left), test, right: typeof value === "string" && asValue(value) === value ? value : json };
}

function write({ left, test, right }) {
  const subject = inside(left) ?? left.trim();
  const other = inside(right) ?? `\`${JSON.stringify(asValue(right)).replaceAll("`", "\\`")}\``;
  const shapes = { yes: subject, no: `!(${subject})`, contains: `contains(${subject}, ${other})` };
  return `{{ ${subject && (shapes[test] ?? `${subject} ${test} ${other}`)} }}`;
}

export function conditionFields(condition, set, menu, place) {
  const parts = read(condition);
  if (!parts) return referenceField("Condition", condition, set, { menu, place });
  const setter = (name) => (value) => {
    parts[name] = value;
    right.hidden = ["yes", "no"].includes(parts.test);
    set(write(parts));
  };
  const right = referenceField("Compared with", parts.right, setter("right"), { menu, replaces: true });
  right.hidden = ["yes", "no"].includes(parts.test);
  const left = referenceField("Value to check", parts.left, setter("left"), { menu, replaces: true });
  const test = field("Test", select(TESTS, parts.test, setter("test")));
  return el("div", { class: "stack tight" }, el("div", { class: "field-pair" }, left, test, right), faultsAt(...place));
}
