// The reader's page. The server says which screen is due; this shows it, and sends answers until they are saved.

import { byId, formatTime, persist, Refusal, requestJson, token } from "./common.js";
import { AnswerForm } from "./form.js";
import { Viewer } from "./viewer.js";

// Long enough that a double click or a held key cannot also confirm the screen that follows.
const SETTLE_MS = 400;

/** What must outlive the tab: an unsaved answer, and the time spent on the open read. */
const kept = {
  name: (key) => `lesionlab.${token.slice(0, 8)}.${key}`,
  get(key) {
    try {
      return JSON.parse(localStorage.getItem(this.name(key)));
    } catch {
      return null; // Some hospitals' browsers forbid storage. The open page still holds the answer.
    }
  },
  set(key, value) {
    try {
      if (value) localStorage.setItem(this.name(key), JSON.stringify(value));
      else localStorage.removeItem(this.name(key));
    } catch {
      // As above.
    }
  },
};

/** Counts only while the images are up and the tab is in view, and carries on after a reload. */
const clock = {
  start(read) {
    const before = kept.get("clock");
    Object.assign(this, { read, seconds: before?.read === read ? before.seconds : 0, since: null });
    this.tick();
  },
  tick() {
    if (!this.read) return;
    const now = performance.now();
    if (this.since !== null) this.seconds += (now - this.since) / 1000;
    this.since = document.hidden ? null : now;
    kept.set("clock", { read: this.read, seconds: this.seconds });
  },
  stop() {
    this.tick();
    this.read = null;
    return Math.round(100 * this.seconds) / 100;
  },
};

let screen, viewer, form, shownStep, imagesShown;
let ready = false;
let sending = false;

function setStatus(state, text) {
  Object.assign(byId("status"), { className: `status ${state}`, textContent: text });
}

function setBanner(text) {
  Object.assign(byId("banner"), { hidden: !text, textContent: text });
}

function showMessage(title, paragraphs, action) {
  viewer?.clear();
  shownStep = null;
  ready = false;
  byId("workspace").hidden = true;
  byId("message").hidden = false;
  byId("message-title").textContent = title;
  byId("message-text").textContent = paragraphs.filter(Boolean).join("\n\n");
  Object.assign(byId("begin"), { hidden: !action, textContent: action });
  if (action) byId("begin").focus();
}

function showHeader() {
  const { study, done, total, step } = screen;
  document.title = byId("title").textContent = study.title;
  byId("reader").textContent = study.reader;
  byId("mode").hidden = !study.teaching;
  const session = study.crossover && step ? ` · session ${screen.session} of 2` : "";
  byId("place").textContent = step ? `Case ${step} of ${total}${session}` : `${done} of ${total} done`;
  Object.assign(byId("progress"), { hidden: false, max: total, value: done });
}

function showWelcome() {
  const { study, done, total, answers } = screen;
  const resumed = done > 0 || answers.first;
  const task = study.crossover
    ? "For each case, give a diagnosis and your confidence. For half of them you then see a model’s answer, " +
      "and keep or change yours. There are two sessions, with a break between them."
    : "For each case, give a diagnosis and your confidence. You then see a model’s answer, and keep or change yours.";
  showMessage(
    `${resumed ? "Welcome back" : "Welcome"}, ${study.reader}`,
    [
      resumed ? `You have read ${done} of ${total} cases.` : `There are ${total} cases to read.`,
      task + (study.teaching ? " After each case you see the true diagnosis." : ""),
      study.instructions,
      "Each answer is saved as you give it, and each read is timed. You can close this page at any time, " +
        "and go on later with the same link.",
    ],
    resumed ? "Continue" : "Begin",
  );
}

async function show(next) {
  screen = next;
  showHeader();
  if (screen.kind === "finished") {
    return showMessage("Thank you", [
      `All ${screen.total} cases are read and saved. You can close this page.`,
    ]);
  }
  if (screen.kind === "washout") {
    const when = `The second session opens on ${formatTime(screen.opens_at)}. Come back then, with the same link.`;
    return showMessage("The first session is complete", ["Your answers are saved.", when]);
  }
  byId("message").hidden = true;
  byId("workspace").hidden = false;
  if (screen.step !== shownStep) imagesShown = viewer.show((shownStep = screen.step), screen.views);
  ready = false;
  form.show(screen);
  refreshForm();
  const settled = new Promise((resolve) => setTimeout(resolve, screen.kind === "first" ? 0 : SETTLE_MS));
  await imagesShown;
  clock.start(`${screen.step}.${screen.kind}`);
  await settled;
  ready = true;
  refreshForm();
}

function refreshForm() {
  const { kind, answers, step, total } = screen;
  const unchanged = kind === "final" && form.value?.answer === answers.first.answer;
  const labels = {
    first: "Save my diagnosis",
    final: unchanged ? "Keep my diagnosis" : "Change my diagnosis",
    feedback: step === total ? "Finish" : "Next case",
  };
  form.locked = sending;
  byId("submit-label").textContent = sending ? "Saving…" : labels[kind];
  byId("submit").disabled = sending || !ready || !form.value;
}

/** Send until the server has it, and give the screen that follows. Sending twice is safe. */
async function deliver(path, body) {
  const isAnswer = "answer" in body;
  sending = true;
  if (isAnswer) kept.set("unsaved", body);
  setStatus("busy", "Saving…");
  const onFailure = () => {
    setStatus("bad", isAnswer ? "Not saved yet" : "No connection");
    const fate = isAnswer
      ? "Your answer is not saved yet. It is kept in this browser, and will be sent"
      : "You can go on";
    setBanner(`No connection to the study. ${fate} as soon as the connection is back.`);
  };
  try {
    const next = await persist(() => requestJson(`reader/${path}`, body), onFailure);
    kept.set("unsaved", null);
    setStatus("good", "All answers saved");
    setBanner("");
    return next;
  } catch (error) {
    setStatus("bad", "Not saved");
    if (error.status === 401) throw error;
    kept.set("unsaved", null);
    setBanner(`${error.message} The study may be open in another window. This page has caught up with it.`);
    return fetchScreen();
  } finally {
    sending = false;
  }
}

function fetchScreen() {
  return persist(
    () => requestJson("reader/screen"),
    () => setStatus("bad", "No connection"),
  );
}

async function submit() {
  if (byId("submit").disabled) return;
  const { kind, step } = screen;
  const seconds = clock.stop();
  document.activeElement?.blur();
  const delivery =
    kind === "feedback"
      ? deliver(`steps/${step}/next`, {})
      : deliver("answers", { step, stage: kind, ...form.value, seconds });
  refreshForm();
  await show(await delivery);
}

function onKey(event) {
  const { target, key } = event;
  if (byId("workspace").hidden || byId("help").open || event.altKey) return;
  const modified = event.ctrlKey || event.metaKey;
  if (key === "Enter" && (modified || !target.matches("textarea, select, header button, #toolbar button"))) {
    if (!event.repeat) byId("answer").requestSubmit();
  } else if (modified || target.matches("textarea, select")) {
    if (key === "Escape") target.blur();
    return;
  } else if (key === "?") {
    byId("help").showModal();
  } else if (!viewer.press(key.toLowerCase()) && !form.press(event)) {
    return;
  }
  event.preventDefault();
}

function showRefusal(error) {
  if (!(error instanceof Refusal)) throw error;
  setBanner("");
  showMessage("The study cannot be opened", [error.message, "Ask the organiser for your link."]);
}

async function start() {
  const unsaved = kept.get("unsaved");
  screen = await (unsaved ? deliver("answers", unsaved) : fetchScreen());
  if (!unsaved) setStatus("", "");
  viewer = new Viewer(screen.study);
  form = new AnswerForm(screen.study, refreshForm);
  showHeader();
  if (screen.step) showWelcome();
  else await show(screen);
}

byId("begin").addEventListener("click", () => show(screen));
byId("open-help").addEventListener("click", () => byId("help").showModal());
byId("close-help").addEventListener("click", () => byId("help").close());
byId("answer").addEventListener("submit", (event) => {
  event.preventDefault();
  submit().catch(showRefusal);
});
addEventListener("keydown", onKey);
// A button that the mouse pressed does not take the focus, so that Enter goes on meaning "save".
addEventListener("mousedown", (event) => event.target.closest("button") && event.preventDefault());
addEventListener("beforeunload", (event) => sending && event.preventDefault());
addEventListener("pagehide", () => clock.tick());
document.addEventListener("visibilitychange", () => clock.tick());
start().catch(showRefusal);
