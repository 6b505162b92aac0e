// Sends the chosen files a few at a time, so that there is progress to show and a lost
// connection loses only what was not sent yet.
import { requestHeaders } from "../core/page.js";

const FILES_AT_ONCE = 20;
const BYTES_AT_ONCE = 20_000_000;

const form = document.getElementById("upload");
const report = document.getElementById("upload-report");
const [status, bar, problems] = ["[role=status]", "progress", "ul"].map((each) => report.querySelector(each));
const count = (number) => `${number.toLocaleString("en")} file${number === 1 ? "" : "s"}`;
const were = (number) => `${count(number)} ${number === 1 ? "was" : "were"}`;
const sizeOf = (files) => files.reduce((sum, file) => sum + file.size, 0);

function takeBatch(files) {
  const batch = files.splice(0, 1);
  while (files.length && batch.length < FILES_AT_ONCE && sizeOf([...batch, files[0]]) <= BYTES_AT_ONCE) {
    batch.push(files.shift());
  }
  return batch;
}

// Not fetch, which tells nothing of an upload's progress.
function send(batch, onProgress) {
  const body = new FormData();
  for (const file of batch) body.append("files", file);
  const request = new XMLHttpRequest();
  request.open("POST", form.action);
  const headers = { ...requestHeaders(), Accept: "application/json" };
  for (const [name, value] of Object.entries(headers)) request.setRequestHeader(name, value);
  request.responseType = "json";
  request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
  return new Promise((resolve) => {
    request.onloadend = () => resolve(request.status === 200 ? request.response : null);
    request.send(body);
  });
}

function showProblem(text) {
  problems.appendChild(document.createElement("li")).textContent = text;
}

async function upload(files) {
  const total = files.length;
  let [sent, added, replaced] = [0, 0, 0];
  bar.max = total;
  while (files.length) {
    const batch = takeBatch(files);
    status.textContent = `Uploading: ${sent.toLocaleString("en")} of ${count(total)}. Keep this page open.`;
    bar.value = sent;
    const answer = await send(batch, (share) => {
      bar.value = sent + share * batch.length;
      if (share < 1 || total > 1) return;
      status.textContent = `Adding “${batch[0].name}”.`;
      bar.removeAttribute("value");
    });
    if (!answer) {
      showProblem(`The upload broke off at “${batch[0].name}”, with ${count(total - sent)} to go. Reload the page and upload again.`);
      break;
    }
    answer.problems.forEach(showProblem);
    [sent, added, replaced] = [sent + batch.length, added + answer.added, replaced + answer.replaced];
  }
  const told = [added && `${were(added)} uploaded.`, replaced && `${were(replaced)} replaced.`];
  status.textContent = told.filter(Boolean).join(" ") || "Nothing was uploaded.";
  if (added || replaced) await htmx.ajax("GET", location.href, { target: "#contents", select: "#contents", swap: "outerHTML" });
}

const askBeforeLeaving = (event) => event.preventDefault();

form.addEventListener("change", async ({ target }) => {
  const files = [...target.files];
  if (!files.length) return;
  problems.replaceChildren();
  report.hidden = bar.hidden = false;
  target.disabled = true;
  addEventListener("beforeunload", askBeforeLeaving);
  try {
    await upload(files);
  } finally {
    removeEventListener("beforeunload", askBeforeLeaving);
    bar.hidden = true;
    target.disabled = false;
    form.reset();
  }
});
