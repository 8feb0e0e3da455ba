// The panel beside the images: the model's answer, the reader's, and for a trainee the true one.

import { byId, element } from "./common.js";

const CONFIDENCE_KEYS = "asdfg";

export class AnswerForm {
  constructor(study, onChange) {
    Object.assign(this, { study, node: byId("answer") });
    const diagnoses = study.classes.map((name, i) =>
      choice("answer", name, this.readable(name), i < 9 ? `${i + 1}` : ""),
    );
    const levels = study.confidence_levels.map((name, i) =>
      choice("confidence", i + 1, name, CONFIDENCE_KEYS[i]),
    );
    byId("diagnoses").replaceChildren(...diagnoses);
    byId("levels").replaceChildren(...levels);
    this.node.addEventListener("input", onChange);
  }

  /** The answer as it stands, or null while a part of it is missing. */
  get value() {
    const { answer, confidence, comment } = this.node.elements;
    if (!answer.value || !confidence.value) return null;
    // Encoding mends half an emoji at the length limit, which the server would refuse.
    const text = new TextDecoder().decode(new TextEncoder().encode(comment.value));
    return { answer: answer.value, confidence: Number(confidence.value), comment: text };
  }

  set value(given) {
    this.node.reset();
    for (const name of ["answer", "confidence"]) {
      if (given?.[name]) this.node.elements[name].value = given[name];
    }
  }

  set locked(locked) {
    byId("fields").disabled = locked;
  }

  press(event) {
    // By position as well, since some keyboards need Shift for a digit.
    const key = /^(?:Digit|Numpad)([1-9])$/.exec(event.code)?.[1] ?? event.key.toLowerCase();
    const input = [...this.node.querySelectorAll("input")].find((radio) => radio.dataset.key === key);
    input?.click();
    return Boolean(input);
  }

  show(screen) {
    const { kind, answers, model, truth } = screen;
    this.value = answers.final ?? answers.first;
    byId("fields").hidden = kind === "feedback";
    byId("question").textContent = kind === "final" ? "Your final diagnosis" : "Your diagnosis";
    const cards = [
      kind === "feedback" && this.feedbackCard(answers, truth),
      model && this.modelCard(model, answers),
    ];
    byId("cards").replaceChildren(...cards.filter(Boolean));
    byId("hint").textContent = hint(screen);
    byId("panel").scrollTop = 0;
  }

  readable(name) {
    return this.study.class_names[this.study.classes.indexOf(name)];
  }

  describe({ answer, confidence }) {
    return `${this.readable(answer)} (${this.study.confidence_levels[confidence - 1].toLowerCase()})`;
  }

  modelCard(model, answers) {
    const agrees = model.answer === answers.first.answer;
    const possible = model.set?.map((name) => this.readable(name));
    return element(
      "section",
      { className: "card model", id: "model" },
      element("h2", {}, "The model’s answer"),
      element("p", { className: "verdict" }, this.readable(model.answer)),
      model.probabilities && this.probabilityBars(model),
      possible && note(describeSet(possible)),
      !answers.final &&
        note(`${agrees ? "The same as" : "Differs from"} your first read: ${this.describe(answers.first)}.`),
    );
  }

  probabilityBars({ answer, probabilities }) {
    const rows = this.study.classes.flatMap((name, i) => [
      element("span", { className: "name" }, this.readable(name)),
      element("progress", { max: 1, value: probabilities[i], ariaLabel: name }),
      element("span", { className: "figure" }, percent(probabilities[i])),
    ]);
    const isLikeliest = probabilities[this.study.classes.indexOf(answer)] === Math.max(...probabilities);
    const cutOff = !isLikeliest && note("The model’s cut-off between the diagnoses is not at 50%.");
    return element("div", {}, element("div", { className: "bars" }, ...rows), cutOff);
  }

  feedbackCard({ first, final }, truth) {
    const line = (label, given) =>
      note(`${given.answer === truth ? "✓" : "✗"} ${label}: ${this.describe(given)}`);
    return element(
      "section",
      { className: `card ${final.answer === truth ? "right" : "wrong"}`, id: "feedback" },
      element("h2", {}, "The true diagnosis"),
      element("p", { className: "verdict" }, this.readable(truth)),
      line("Your first read", first),
      line("Your final read", final),
    );
  }
}

const note = (text) => element("p", { className: "note" }, text);

const percent = (share) => (share < 0.005 ? "<1%" : share >= 0.995 ? ">99%" : `${Math.round(100 * share)}%`);

function describeSet(names) {
  if (names.length > 1) return `It cannot rule out: ${names.join(", ")}.`;
  return names.length
    ? `It finds only one diagnosis plausible: ${names[0]}.`
    : "It finds no diagnosis a good fit.";
}

function hint({ kind, aided }) {
  if (kind === "feedback") return "Look at the images again before you go on.";
  if (kind === "final") return "Keep or change your diagnosis and your confidence.";
  return `A saved read cannot be changed. ${aided ? "The model’s answer comes next." : "This case has no model’s answer."}`;
}

function choice(name, value, text, key) {
  const input = element("input", { type: "radio", name, value });
  input.dataset.key = key;
  const shortcut = key && element("kbd", { ariaHidden: true }, key.toUpperCase());
  return element("label", { className: "choice" }, input, element("span", {}, text), shortcut);
}
