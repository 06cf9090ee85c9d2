// Opens a record in the review, and a position in the advice page.

import { post } from "./api.js";
import { button, fill, h } from "./dom.js";
import { openPosition } from "./notebook.js";
import { problemNote } from "./problems.js";

export function filePicker(label, { max_upload }, signal) {
  async function onchange() {
    const [file] = input.files;
    fill(problem);
    try {
      const start = file.slice(0, max_upload + 1); // enough to tell what it is, and that it is too large
      const { id, position } = await post(`records?name=${encodeURIComponent(file.name)}`, start, signal);
      if (position) openPosition(position);
      else location.hash = `review/${id}`;
    } catch (error) {
      fill(problem, error.message);
      problem.scrollIntoView({ block: "nearest" });
    }
    input.value = ""; // or choosing the same file again would change nothing
  }
  const input = h("input", { type: "file", hidden: true, onchange });
  const problem = problemNote();
  return [button(label, () => input.click()), input, problem];
}
