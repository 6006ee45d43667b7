// This runs beside optuna-dashboard's own script, and relies only on its requests and on what it shows.
const names = new Map();
let lastWrite = {}, revision = "", isStale = false, lastInput = 0;

for (const kind of ["pointerdown", "keydown", "wheel"]) {
  addEventListener(kind, () => lastInput = Date.now(), {capture: true, passive: true});
}

const usualFetch = fetch;
window.fetch = async (address, options = {}) => {
  const isPoll = /\/api\/studies\/\d+\?after=/.test(address);
  const answer = await usualFetch(isPoll ? `${address}&since=${revision}` : address, options);
  const content = answer.status === 204 ? {} : await answer.clone().json().catch(() => ({}));
  if ((options.method ?? "GET") !== "GET") lastWrite = {method: options.method, reason: content.reason};
  for (const study of content.study_summaries ?? [content]) {
    if (study.study_name) names.set(String(study.study_id), study.study_name);
  }
  if (content.param_importances) document.documentElement.dataset.importances = content.note ?? "";
  if (isPoll) {
    // The page never asks again for a trial that it takes to be over, though a paused one may go on.
    revision = content.revision ?? "";
    isStale ||= content.is_stale;
    if (isStale && Date.now() - lastInput > 20000 && !document.querySelector("textarea")) location.reload();
  }
  // The page takes a success with no content for a failure.
  return answer.status === 204 ? Response.json({}) : answer;
};

const rewordings = [
  [/^Are you sure you want to delete a study \(id=(\d+)\)\?$/,
   id => `Delete the study “${names.get(id)}”? Its logs, checkpoints and weights in the work folder go with it.`],
  [/^Please note that the study_id will be changed/, () => "The study keeps its trials, notes and files."],
  [/^Success to delete a study/, () => `The study is ${lastWrite.method === "DELETE" ? "deleted" : "renamed"}.`],
  [/^Failed to (create|delete|rename) (?:a )?study \(/, verb => `Failed to ${verb} the study: ${lastWrite.reason}`],
];

new MutationObserver(() => {
  for (const element of document.querySelectorAll("[role=dialog] p, #notistack-snackbar")) {
    for (const [pattern, reworded] of rewordings) {
      const match = pattern.exec(element.textContent);
      if (match) element.textContent = reworded(match[1]);
    }
  }
  const plot = document.getElementById("graph-hyperparameter-importances");
  if (plot) {
    const note = document.getElementById("importance-note") ??
      plot.parentNode.appendChild(Object.assign(document.createElement("p"), {id: "importance-note"}));
    const text = document.documentElement.dataset.importances ?? "";
    if (note.textContent !== text) note.textContent = text;
  }
}).observe(document, {childList: true, subtree: true, attributeFilter: ["data-importances"]});
