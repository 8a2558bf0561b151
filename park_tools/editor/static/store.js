// The records that are being edited, with undo. A record is never modified: an edit replaces it.

/** Dispatches "change" after every edit. */
export class Store extends EventTarget {
  records = new Map();
  saved = new Map();
  undoSteps = [];
  redoSteps = [];

  /** Make `records` the current and the saved state. The history is kept. */
  markSaved(records) {
    this.saved = new Map(records);
    this.records = new Map(records);
    this.dispatchEvent(new Event("change"));
  }

  /**
   * Apply `changes`, which are pairs of a key and its record, or undefined to remove it.
   * Consecutive calls with the same `gesture` form one step of the history.
   */
  applyChanges(changes, gesture) {
    if (!changes.length) return;
    if (!gesture || this.undoSteps.at(-1)?.gesture !== gesture) this.undoSteps.push({ gesture, records: new Map() });
    const { records } = this.undoSteps.at(-1);
    for (const [key] of changes) {
      if (!records.has(key)) records.set(key, this.records.get(key));
    }
    this.redoSteps = [];
    this.#writeRecords(changes);
  }

  undo() {
    this.#moveStep(this.undoSteps, this.redoSteps);
  }

  redo() {
    this.#moveStep(this.redoSteps, this.undoSteps);
  }

  /** Return the keys whose records differ from the saved ones. */
  listUnsavedKeys() {
    return [...new Set([...this.saved.keys(), ...this.records.keys()])].filter(
      (key) => !areEqual(this.records.get(key), this.saved.get(key)),
    );
  }

  #moveStep(source, target) {
    const step = source.pop();
    if (!step) return;
    target.push({ records: new Map([...step.records.keys()].map((key) => [key, this.records.get(key)])) });
    this.#writeRecords(step.records);
  }

  #writeRecords(changes) {
    for (const [key, record] of changes) {
      if (record) this.records.set(key, record);
      else this.records.delete(key);
    }
    this.dispatchEvent(new Event("change"));
  }
}

export function areEqual(first, second) {
  return first === second || JSON.stringify(first) === JSON.stringify(second);
}
