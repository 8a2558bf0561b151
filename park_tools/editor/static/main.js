// Starts the editor of the server's file, and connects the toolbar, the keyboard and saving.

import { LayoutEditor } from "./layout_editor.js";
import { getElement, requestJson, showMessage } from "./page.js";
import { SiteEditor } from "./site_editor.js";

const DRAFT_DELAY_MS = 300;
const ARROW_OFFSETS = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };
const SHIFT_STEP_PX = 10;

/** Saves the edits of `editor`, and keeps the unsaved ones in the browser's storage as a draft. */
class Saver {
  #editor;
  #draftKey;
  #draftTimer;
  #hasEdits = false;
  #ownsDraft = false; // an earlier page's draft is kept until the user decides, or edits

  constructor(editor, path) {
    this.#editor = editor;
    this.#draftKey = `draft:${path}`;
    editor.store.addEventListener("change", () => this.#updateState());
    addEventListener("beforeunload", (event) => {
      this.#writeDraft();
      if (this.#hasEdits) event.preventDefault();
    });
    this.#offerDraft();
    this.#updateState();
  }

  async save() {
    if (getElement("save").disabled || document.body.inert) return;
    showMessage("");
    getElement("save_state").textContent = "Saving…";
    document.body.inert = true; // an edit made now would be mistaken for a saved one
    try {
      await this.#editor.save();
    } catch (error) {
      showMessage(`Not saved: ${error.message}. Your edits are kept.`);
    }
    document.body.inert = false;
    this.#updateState();
    this.#writeDraft();
  }

  #updateState() {
    const { store, needsFirstSave } = this.#editor;
    this.#hasEdits = store.listUnsavedKeys().length > 0;
    this.#ownsDraft ||= this.#hasEdits;
    getElement("save").disabled = !(this.#hasEdits || needsFirstSave);
    getElement("save_state").textContent = getElement("save").disabled
      ? store.records.size
        ? "Saved"
        : ""
      : "Unsaved";
    getElement("undo").disabled = !store.undoSteps.length;
    getElement("redo").disabled = !store.redoSteps.length;
    clearTimeout(this.#draftTimer);
    this.#draftTimer = setTimeout(() => this.#writeDraft(), DRAFT_DELAY_MS);
  }

  #writeDraft() {
    if (this.#hasEdits) localStorage.setItem(this.#draftKey, JSON.stringify(this.#editor.exportDraft()));
    else if (this.#ownsDraft) localStorage.removeItem(this.#draftKey);
  }

  #offerDraft() {
    const draft = localStorage.getItem(this.#draftKey);
    getElement("draft").hidden = !draft;
    for (const [id, restores] of [
      ["restore_draft", true],
      ["discard_draft", false],
    ]) {
      getElement(id).onclick = () => {
        getElement("draft").hidden = true;
        this.#ownsDraft = true;
        if (restores) this.#editor.importDraft(JSON.parse(draft));
        this.#writeDraft();
      };
    }
  }
}

function connectButtons(editor, saver) {
  for (const button of document.querySelectorAll("[data-tool]"))
    button.onclick = () => editor.setTool(button.dataset.tool);
  const actions = {
    undo: () => editor.undo(),
    redo: () => editor.store.redo(),
    fit: () => editor.fitView(),
    save: () => saver.save(),
    turn: () => editor.turnEntrances(),
    delete: () => editor.deleteSelection(),
  };
  for (const [id, action] of Object.entries(actions)) getElement(id).onclick = action;
}

function connectKeyboard(editor, saver) {
  const globalActions = {
    "ctrl+s": () => saver.save(),
    "ctrl+z": (event) => (event.shiftKey ? editor.store.redo() : editor.undo()),
    "ctrl+y": () => editor.store.redo(),
    escape: () => (editor.tool === "select" ? editor.selectKeys([]) : editor.setTool("select")),
  };
  const canvasActions = {
    "ctrl+a": () => editor.selectAll(),
    a: () => editor.setTool("add"),
    g: () => editor.setTool("point"),
    e: () => editor.turnEntrances(),
    f: () => editor.fitView(),
    delete: () => editor.deleteSelection(),
    backspace: () => editor.deleteSelection(),
  };
  for (const [key, offset] of Object.entries(ARROW_OFFSETS)) {
    canvasActions[key] = (event) =>
      editor.nudgeSelection(offset.map((value) => (event.shiftKey ? value * SHIFT_STEP_PX : value)));
  }
  addEventListener("keydown", (event) => {
    const name = (event.ctrlKey || event.metaKey ? "ctrl+" : "") + event.key.toLowerCase();
    const isTyping = event.target.matches("input:not([type=checkbox]), select");
    const action = globalActions[name] ?? (isTyping || event.altKey ? undefined : canvasActions[name]);
    if (isTyping && (action || name === "enter")) event.target.blur(); // which commits its value
    if (!action) return;
    event.preventDefault();
    if (!document.body.inert) action(event);
  });
}

async function startEditor() {
  const content = await requestJson("document");
  document.body.className = content.mode;
  for (const [state, rgb] of Object.entries(content.colours))
    document.styleSheets[0].insertRule(`.${state} { --colour: rgb(${rgb}); }`);
  document.title = `${content.path.split("/").at(-1)} – park edit`;
  getElement("path").textContent = getElement("path").title = content.path;
  const editor = content.mode === "site" ? new SiteEditor(content) : new LayoutEditor(content);
  const saver = new Saver(editor, content.path);
  connectButtons(editor, saver);
  connectKeyboard(editor, saver);
  editor.viewport.svg.addEventListener("pointermove", (event) => {
    getElement("cursor").textContent = editor.formatPosition(editor.viewport.toWorld(event));
  });
}

getElement("close_message").onclick = () => showMessage("");
startEditor().catch((error) => showMessage(`Cannot open the file: ${error.message}`));
