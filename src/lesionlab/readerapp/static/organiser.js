// The organiser's page: how far each person has come, and their links.

import { byId, element, formatTime, Refusal, requestJson } from "./common.js";

const REFRESH_MS = 5000;
let shown;

async function load(path, body) {
  let problem = "";
  try {
    show(await requestJson(`organiser/${path}`, body));
  } catch (error) {
    problem =
      error instanceof Refusal ? error.message : "No connection to the study. This page may be out of date.";
    if (error.status === 401) byId("content").hidden = true;
  }
  Object.assign(byId("banner"), { hidden: !problem, textContent: problem });
}

function show(study) {
  // Drawing the same thing again would take the focus from a button.
  if (shown === (shown = JSON.stringify(study))) return;
  document.title = byId("title").textContent = study.title;
  byId("content").hidden = false;
  for (const mode of ["study", "teaching"]) {
    const people = study.people.filter(({ reader }) => reader.mode === mode);
    const headings = ["Name", "Cases read", "Status", "Last answer", ""].map((text) =>
      element("th", {}, text),
    );
    byId(mode).hidden = !people.length;
    byId(mode)
      .querySelector("table")
      .replaceChildren(
        element("thead", {}, element("tr", {}, ...headings)),
        element("tbody", {}, ...people.map(row)),
      );
  }
  byId("tiles").replaceChildren(...tiles(study));
}

function tiles({ people, cases, teaching_cases, design, washout_days }) {
  const readers = people.filter(({ reader }) => reader.mode === (cases ? "study" : "teaching"));
  const sum = (count) => readers.reduce((total, person) => total + count(person), 0);
  const crossover = cases && design === "crossover";
  return [
    [
      `${sum(({ done, total }) => done === total)} of ${readers.length}`,
      `${cases ? "readers" : "trainees"} have finished`,
    ],
    [`${sum(({ done }) => done)} of ${sum(({ total }) => total)}`, "readings are done"],
    [
      `${cases || teaching_cases} cases`,
      cases && teaching_cases ? `and ${teaching_cases} others for teaching` : "for each person",
    ],
    crossover
      ? ["Crossover", `with a washout of ${washout_days} days`]
      : ["Sequential", "read, see the model, read again"],
  ].map(([figure, caption]) =>
    element(
      "div",
      { className: "tile" },
      element("b", {}, figure),
      element("span", { className: "note" }, caption),
    ),
  );
}

function status({ reader, done, total, last_saved_at, opens_at }) {
  if (!reader.token) return ["bad", "Link revoked"];
  if (done === total) return ["good", "Finished"];
  if (opens_at) return ["waiting", `Washout until ${formatTime(opens_at)}`];
  return last_saved_at ? ["busy", "Under way"] : ["", "Not started"];
}

function row(person) {
  const { reader, done, total, last_saved_at } = person;
  const [state, text] = status(person);
  return element(
    "tr",
    {},
    element("th", { scope: "row" }, reader.name, element("p", { className: "note" }, reader.experience)),
    element("td", {}, `${done} of ${total}`, element("progress", { max: total, value: done })),
    element("td", {}, element("span", { className: `status ${state}` }, text)),
    element("td", { className: "note" }, last_saved_at ? formatTime(last_saved_at) : "–"),
    element("td", { className: "actions" }, ...actions(reader)),
  );
}

function actions(reader) {
  const change = (label, action) => {
    const question = `The present link of ${reader.name} will stop working. Their answers stay. Go on?`;
    const onclick = () => (!reader.token || confirm(question)) && load(`readers/${reader.id}/${action}`, {});
    return element("button", { onclick }, label);
  };
  const copy = element("button", { onclick: () => copyLink(copy, reader) }, "Copy link");
  return reader.token
    ? [copy, change("New link", "renew"), change("Revoke", "revoke")]
    : [change("New link", "renew")];
}

async function copyLink(button, reader) {
  const link = new URL(`read#${reader.token}`, location.href).href;
  try {
    await navigator.clipboard.writeText(link);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy link"), 2000);
  } catch {
    // Browsers keep the clipboard from a page that is neither local nor on HTTPS.
    prompt(`The link for ${reader.name}:`, link);
  }
}

load("progress");
setInterval(() => load("progress"), REFRESH_MS);
