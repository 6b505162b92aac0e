// What any step can be given: when it runs, who approves it, and what happens if it fails.
import { checkbox, el, field, nameInput, select, textArea, textInput } from "../agents/controls.js";
import { conditionFields } from "./workflow-conditions.js";
import { asText, asValue, referenceField } from "./workflow-fields.js";

export const UNFILLED = "{{  }}";
const APPROVALS = [
  ["none", "Runs without asking"],
  ["required", "Needs approval"],
  ["public", "Needs approval, also by public link"],
];
const RETRIES = [
  ["default", "Only when it is harmless"],
  ["custom", "Also after the server's own error"],
  ["never", "Never"],
];
const ON_ERROR = [
  ["fail", "Stop the run"],
  ["continue", "Go on with the next step"],
];

const isCall = (step) => !("wait" in step || "steps" in step);

// It keeps the last number that was in range, so that the draft can always be saved.
function numberInput(value, set, limits) {
  const oninput = ({ target }) => target.validity.valid && set((value = target.valueAsNumber));
  return el("input", { type: "number", required: true, value, oninput, onchange: ({ target }) => (target.value = value), ...limits });
}

export function optionFields(card) {
  const { editor, step, at } = card;
  const name = field("Step name", nameInput(step.id, (from, to) => editor.renameStep(step, to)), { place: at("id"), help: "Later steps refer to it by this." });
  const more = el("div", { class: "field-pair" }, failureFields(card), isCall(step) && approversField(card), sampleField(card), groupField(card));
  return [
    ...whenFields(card),
    el("div", { class: "field-pair" }, isCall(step) && approvalField(card), name),
    editor.fold(step, { class: "more" }, el("summary", {}, "More options"), more),
  ];
}

function whenFields({ editor, step, at, menu, put }) {
  const toggle = (label, key) =>
    checkbox(label, Boolean(step[key]), (isOn) => {
      step[key] = isOn ? UNFILLED : undefined;
      if (!step.for_each) delete step.at_once;
      editor.redraw();
    });
  const listOptions = { menu: () => editor.menu(at()), replaces: true, place: at("for_each") };
  const list = () => referenceField("List", step.for_each.replace(/^\{\{\s*\}\}$/, ""), (text) => put("for_each")(text || UNFILLED), listOptions);
  const atOnce = () => field("Items at once", numberInput(step.at_once ?? 1, put("at_once"), { min: 1, max: 20 }), { help: "The results keep their order." });
  const keyTreeOf = (reference) => Object.values(editor.offersAt(at(), { inLoop: true })).flat().find((each) => each.reference === reference)?.keyTree;
  return [
    toggle("Repeat for each item of a list", "for_each"),
    step.for_each && el("div", { class: "field-pair" }, list(), atOnce()),
    toggle("Run only if…", "if"),
    step.if && conditionFields(step.if, put("if"), { menu, place: at("if"), keyTreeOf }),
  ];
}

function approvalField({ editor, step, tool }) {
  // Only what would take effect: a step never loosens its tool's setting.
  const inherited = APPROVALS.find(([value]) => value === tool?.approval);
  const stricter = APPROVALS.filter(([value]) => value !== "none" && (value === step.approval || (value === "required" && tool?.approval === "public")));
  const approvals = inherited ? [["none", inherited[1]], ...stricter] : APPROVALS;
  const set = (value) => {
    step.approval = value;
    editor.redraw();
  };
  return field("Approval", select(approvals, step.approval ?? "none", set), { help: approvalHelp(step, tool) });
}

function approvalHelp(step, tool) {
  if (tool?.approval === "required") return "This tool always needs approval by a member. Only its own setting, under Tools, can allow a public link.";
  if (step.approval === "public" || (tool?.approval && step.approval !== "required")) {
    return "Someone without a login can decide by the link on the approval's card. A trigger can email it to them.";
  }
  return tool?.approval && "This tool always needs approval.";
}

function approversField({ step, at, put }) {
  const set = (text) => put("approvers")(text.match(/[^\s,;<>]+@[^\s,;<>]+/g) ?? undefined);
  const help = "Members' email addresses. With any, the step waits for one of them.";
  return field("Approvers", textInput((step.approvers ?? []).join(", "), set), { help, place: at("approvers") });
}

function failureFields({ editor, step, put }) {
  const setOnError = (value) => {
    step.on_error = value;
    editor.redraw();
  };
  const help = step.on_error === "continue" && `Its value is then empty. Insert offers “error of ${step.id}” to later steps.`;
  const onError = field("If it fails", select(ON_ERROR, step.on_error ?? "fail", setOnError), { help });
  if (!isCall(step)) return [onError];
  const { attempts = 3, seconds = 1 } = step.retry ?? {};
  const chosen = !step.retry ? "default" : attempts === 1 ? "never" : "custom";
  const choose = (value) => {
    step.retry = { custom: { attempts: 3, seconds: 1 }, never: { attempts: 1 } }[value];
    editor.redraw();
  };
  const set = (key) => (value) => put("retry")({ ...step.retry, [key]: value });
  return [
    field("Try again", select(RETRIES, chosen, choose), { help: "A write that may have happened is never repeated." }),
    chosen === "custom" && field("Attempts", numberInput(attempts, set("attempts"), { min: 2, max: 10 })),
    chosen === "custom" && field("First pause, in seconds", numberInput(seconds, set("seconds"), { min: 0, max: 86400, step: "any" }), { help: "Each pause is twice the last." }),
    onError,
  ];
}

function sampleField({ editor, step }) {
  if (!step.tool) return null;
  const samples = (editor.definition.samples ??= {});
  const set = (text) => {
    if (text) samples[step.tool] = asValue(text);
    else delete samples[step.tool];
    editor.save();
  };
  return field("Sample result", textArea(asText(samples[step.tool]), set), { help: "A test can use it in place of a write. All who manage this workflow see it." });
}

function groupField({ editor, step, list }) {
  const lists = editor.listsOutside(step);
  if (lists.length < 2) return null;
  const move = (position) => {
    list.splice(list.indexOf(step), 1);
    lists[position].steps.push(step);
    editor.redraw(`step-${step.id}`, `${step.id} has moved.`);
  };
  return field("Belongs to", select(lists.map(({ label }, position) => [position, label]), lists.findIndex(({ steps }) => steps === list), move));
}
