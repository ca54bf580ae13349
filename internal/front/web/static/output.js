// Follows a command's output into a pane, as text.
import { isFinal, backoff, pause, result, send } from "./server.js";

const maxCharacters = 256 * 1024;
const maxPieces = 2000;

let followed, following;

// followOutput follows the given pane, or none, in place of the one before.
export function followOutput(pane) {
  if (pane === followed) return;
  following?.abort();
  [followed, following] = [pane, new AbortController()];
  if (pane) follow(pane, following.signal);
}

async function follow(pane, signal) {
  for (let cursor = 0, failures = 0; !signal.aborted; await pause(backoff(250, failures))) {
    try {
      const output = await result(await send("output/", `${pane.dataset.output.slice(1)}?cursor=${cursor}`, { signal }));
      show(pane, output, cursor);
      [cursor, failures] = [output.cursor, 0];
      if (!output.running && !output.more) return pane.classList.add("ended");
    } catch (error) {
      if (isFinal(error.status)) return append(pane, "note", error.message);
      failures++;
    }
  }
}

function show(pane, output, cursor) {
  const wasAtEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 24;
  const skipped = output.dropped_bytes || (output.chunks[0]?.offset ?? cursor) - cursor;
  if (skipped > 0) append(pane, "note", `${skipped.toLocaleString()} bytes are not shown`);
  for (const chunk of output.chunks.slice(-maxPieces - 1)) write(pane, chunk);
  trim(pane);
  if (wasAtEnd) pane.scrollTop = pane.scrollHeight;
}

// write lets a carriage return start its line again, as progress bars expect. One at the end
// is kept until the next piece shows whether a line feed follows it.
function write(pane, { stream, data }) {
  const last = pane.lastElementChild;
  if (last?.className === stream) {
    const text = last.firstChild;
    const lineStart = text.data.lastIndexOf("\n") + 1;
    data = text.data.slice(lineStart) + data;
    text.deleteData(lineStart, text.length);
  }
  const lines = data.replace(/[\0-\b\v\f\x0e-\x1f\x7f]/g, "").split("\n");
  append(pane, stream, lines.map(lastDraft).join("\n"));
}

function lastDraft(line) {
  const draft = line.split("\r").findLast(Boolean) ?? "";
  return line.endsWith("\r") ? draft + "\r" : draft;
}

function append(pane, kind, text) {
  const piece = document.createElement("span");
  piece.className = kind;
  piece.append(new Text(text));
  pane.append(piece);
}

// trim drops the oldest output, so that a page can stay open on an endless log.
function trim(pane) {
  let excess = pane.textContent.length - maxCharacters;
  for (let count = pane.childElementCount; excess > 0 || count > maxPieces; count--) {
    const oldest = pane.firstElementChild;
    const text = oldest.firstChild;
    pane.classList.add("trimmed");
    if (count <= maxPieces && text.length > excess) return text.deleteData(0, excess);
    excess -= text.length;
    oldest.remove();
  }
}
