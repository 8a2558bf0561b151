// The editor of a fixed camera's layout, in pixels. A record is a ground point {order, points, position}, or a row
// {order, points, ids, labels, fixedIndices}. `labels` are the states that a training file has, and `fixedIndices`
// are the corners that the user has dragged.

import { Editor } from "./editor.js";
import {
  computeSides,
  cross,
  divideRow,
  getOuterCorners,
  isConvex,
  moveRowCorner,
  rotateArray,
  splitRow,
} from "./geometry.js";
import { createShape, formatCount, getElement, readNumber, requestJson, setInputValue, showMessage } from "./page.js";
import { PlacementPanel } from "./placement_panel.js";
import { numberSlots, selectFirstId } from "./slot_ids.js";
import { Viewport } from "./viewport.js";

const MIN_SLOT_AREA_PX2 = 20;
const ORDER_STEP = 1e-3; // between the slots of a row that is split
const EMPTY_HINT = "Press Add row, and click the four corners of a row of slots.";

export class LayoutEditor extends Editor {
  sharedRadius = 2.5;
  tools = {
    add: {
      hints: [
        "Click the corner where the row's entrance starts. Esc cancels.",
        "Click the corner where the entrance ends.",
        "Click the rear corner behind that.",
        "Click the last rear corner.",
      ],
      addRecords: (clicks) => this.#addRow(clicks),
    },
    point: {
      hints: ["Click a point on the ground whose position on the map you know. Esc ends."],
      addRecords: ([point]) => this.#addGroundPoint(point),
    },
  };
  #layout;
  #placement;
  #preview = { states: new Map(), problem: "" }; // states by key, with one per slot
  #isPreviewRunning = false;
  #isPreviewDue = false;

  constructor(layout) {
    super(new Viewport(getElement("canvas"), [0, 0], false));
    this.#layout = layout;
    const [width, height] = layout.size;
    const photograph = { href: "images/photograph", x: -0.5, y: -0.5, width, height, preserveAspectRatio: "none" };
    this.viewport.background.append(createShape("image", photograph));
    this.#placement = new PlacementPanel(layout, this.viewport, (position) => this.#setPosition(position));
    this.#connectControls();
    this.store.addEventListener("change", () => this.#updatePreview());
    this.store.markSaved(
      [
        ...layout.slots.map(({ id, pixels, state }) => ({ points: pixels, ids: [id], labels: [state] })),
        ...(layout.ground_points ?? []).map(([u, v, x, y]) => ({ points: [[u, v]], position: [x, y] })),
      ].map((record, order) => [String(order), { order, ...record }]),
    );
    this.fitView();
    if (!layout.slots.length) this.setTool("add");
  }

  /** Whether an opened layout has not been written to the output file yet. */
  get needsFirstSave() {
    return !this.#layout.is_saved && this.#layout.slots.length > 0;
  }

  describeSlot(key, record, index) {
    return { label: String(record.ids[index]), state: this.#preview.states.get(key)?.[index] ?? "unknown" };
  }

  describeMarker(key, { position }) {
    const number = this.#listGroundPoints().findIndex(([other]) => other === key) + 1;
    return `${number}: ${position.map((value) => value ?? "?").join(", ")}`;
  }

  isValidSlot(quad) {
    const sides = computeSides(quad);
    return Math.abs(cross(sides[0], sides[1]) + cross(sides[2], sides[3])) / 2 >= MIN_SLOT_AREA_PX2;
  }

  moveCorner(record, index, target, isAlone) {
    const { points, fixedIndices = [] } = record;
    if (points.length <= 4) return super.moveCorner(record, index, target);
    const moved = moveRowCorner(points, index, target, isAlone ? points.keys() : fixedIndices);
    return { ...record, points: moved, fixedIndices: [...fixedIndices, index] };
  }

  /** A row's entrance becomes its rear. That reverses its slots, whose ids must stay where they are. */
  turnEntrance(record) {
    const { points, ids, labels, fixedIndices = [] } = record;
    if (points.length <= 4) return super.turnEntrance(record);
    const shift = points.length / 2;
    return {
      ...record,
      points: rotateArray(points, shift),
      ids: ids.toReversed(),
      labels: labels.toReversed(),
      fixedIndices: fixedIndices.map((index) => (index + shift) % points.length),
    };
  }

  deleteSelection() {
    this.updateSelection(() => undefined);
  }

  fitView() {
    this.viewport.fitPoints([[0, 0], this.#layout.size]);
  }

  formatPosition([u, v]) {
    return `u ${u.toFixed(0)}, v ${v.toFixed(0)} of ${this.#layout.size.join(" × ")}`;
  }

  updatePanel() {
    const states = this.#listRows().flatMap(([key, row]) =>
      row.ids.map((_, index) => this.describeSlot(key, row, index).state),
    );
    const vacantCount = states.filter((state) => state === "vacant").length;
    getElement("summary").textContent = `${formatCount(states.length, "slot")}, ${vacantCount} vacant`;
    getElement("problem").textContent =
      this.#preview.problem || (states.length || this.tool !== "select" ? "" : EMPTY_HINT);
    this.#placement.showPoints(
      this.#listGroundPoints().map(([, point]) => point),
      states.length,
    );
    const selected = this.listSelected().map(([, record]) => record);
    const { ids, position } = selected.length === 1 ? selected[0] : {};
    let title = `${selected.length} selected`;
    if (position) title = "Ground point";
    if (ids) title = ids.length > 1 ? `Row ${ids[0]} to ${ids.at(-1)}` : `Slot ${ids[0]}`;
    getElement("selection_title").textContent = title;
    getElement("row_fields").hidden = !ids;
    getElement("point_fields").hidden = !position;
    getElement("turn").hidden = !selected.some((record) => record.ids);
    getElement("split").hidden = !selected.some((record) => record.ids?.length > 1);
    getElement("id_label").textContent = ids?.length > 1 ? "First id" : "Id";
    const values = { count: ids?.length, first_id: ids?.[0], map_x: position?.[0], map_y: position?.[1] };
    for (const [id, value] of Object.entries(values)) setInputValue(id, value);
  }

  async save() {
    const incompleteIndex = this.#listGroundPoints().findIndex(([, { position }]) => position.includes(null));
    if (incompleteIndex >= 0) throw new Error(`ground point ${incompleteIndex + 1} lacks its map x or y`);
    const { revision } = await requestJson("actions/save", this.#buildRequest());
    Object.assign(this.#layout, { revision, is_saved: true });
    this.store.markSaved(this.store.records);
  }

  exportDraft() {
    return [...this.store.records.values()];
  }

  importDraft(draft) {
    const removals = [...this.store.records.keys()].map((key) => [key, undefined]);
    this.store.applyChanges([...removals, ...draft.map((record) => [crypto.randomUUID(), record])]);
    this.setTool("select");
  }

  #connectControls() {
    let gesture; // typing in a field is one step of the history
    for (const id of ["count", "map_x", "map_y"]) getElement(id).onfocus = () => (gesture = Symbol());
    getElement("count").oninput = () => this.#setCount(readNumber("count"), gesture);
    getElement("first_id").onchange = ({ target }) => this.#renameRow(target.value.trim());
    for (const id of ["map_x", "map_y"]) {
      getElement(id).oninput = () =>
        this.#setPosition([readNumber("map_x") ?? null, readNumber("map_y") ?? null], gesture);
    }
    getElement("split").onclick = () => this.#splitRows();
  }

  #listRecords() {
    return [...this.store.records].sort(([, first], [, second]) => first.order - second.order);
  }

  #listRows() {
    return this.#listRecords().filter(([, record]) => record.ids);
  }

  #listGroundPoints() {
    return this.#listRecords().filter(([, record]) => record.position);
  }

  /** Return the ids, as text, of all slots except those of the record `excludedKey`. */
  #listIds(excludedKey) {
    return new Set(this.#listRows().flatMap(([key, { ids }]) => (key === excludedKey ? [] : ids.map(String))));
  }

  #addRecord(record, inputId) {
    const key = crypto.randomUUID();
    const order = Math.floor(this.#listRecords().at(-1)?.[1].order ?? 0) + 1;
    this.store.applyChanges([[key, { order, ...record }]]);
    this.selectKeys([key]);
    getElement(inputId).select();
  }

  #addRow([first, second, third, fourth]) {
    const points = [
      [first, second, third, fourth],
      [first, second, fourth, third],
    ].find(isConvex);
    if (!points || !this.isValidSlot(points)) {
      showMessage("These corners enclose no row. Click the two ends of its entrance, and then its two rear corners.");
      return;
    }
    this.setTool("select");
    this.#addRecord({ points, ids: [selectFirstId(this.#listIds())], labels: [null] }, "count");
  }

  #addGroundPoint(point) {
    this.#addRecord({ points: [point], position: [null, null] }, "map_x");
  }

  #setPosition(position, gesture) {
    const [[key, record] = []] = this.listSelected();
    if (record?.position && this.selection.size === 1)
      this.store.applyChanges([[key, { ...record, position }]], gesture);
    else showMessage("Select a ground point in the photograph first, and then click its position on the map.");
  }

  #setCount(count, gesture) {
    if (!count) return;
    const [[key, row]] = this.listSelected();
    const points = divideRow(getOuterCorners(row.points), count);
    showMessage(this.isValidRow(points) ? "" : `This row is too small for ${count} slots.`);
    if (!this.isValidRow(points)) return;
    const ids = numberSlots(row.ids[0], count, this.#listIds(key));
    this.store.applyChanges(
      [[key, { ...row, points, ids, labels: Array(count).fill(null), fixedIndices: [] }]],
      gesture,
    );
  }

  #renameRow(firstId) {
    const [[key, row]] = this.listSelected();
    const usedIds = this.#listIds(key);
    const isValid = firstId && !usedIds.has(firstId);
    showMessage(isValid ? "" : `A slot needs an id that no other has; "${firstId}" is not one.`);
    if (isValid) this.store.applyChanges([[key, { ...row, ids: numberSlots(firstId, row.ids.length, usedIds) }]]);
    else getElement("first_id").value = row.ids[0];
  }

  #splitRows() {
    this.store.applyChanges(
      this.listSelected()
        .filter(([, row]) => row.ids?.length > 1)
        .flatMap(([key, row]) => [
          [key, undefined],
          ...splitRow(row.points).map((points, index) => [
            crypto.randomUUID(),
            { order: row.order + index * ORDER_STEP, points, ids: [row.ids[index]], labels: [row.labels[index]] },
          ]),
        ]),
    );
  }

  #buildRequest() {
    return {
      revision: this.#layout.revision,
      slots: this.#listRows().flatMap(([, { points, ids, labels }]) =>
        splitRow(points).map((pixels, index) => ({ id: ids[index], pixels, state: labels[index] })),
      ),
      ground_points: this.#listGroundPoints()
        .map(([, { points, position }]) => [...points[0].map((value) => Number(value.toFixed(1))), ...position])
        .filter((point) => !point.includes(null)),
    };
  }

  /** Classify the slots as they are now. One request runs at a time, and the last edit always gets one. */
  async #updatePreview() {
    this.#isPreviewDue = true;
    if (this.#isPreviewRunning) return;
    this.#isPreviewRunning = true;
    while (this.#isPreviewDue) {
      this.#isPreviewDue = false;
      const rows = this.#listRows();
      const preview = await requestJson("actions/preview", this.#buildRequest()).catch((error) => ({
        states: [],
        problem: error.message,
      }));
      this.#placement.showPreview(preview);
      const states = new Map(rows.map(([key, { ids }]) => [key, preview.states.splice(0, ids.length)]));
      this.#preview = { states, problem: preview.problem };
      this.refresh();
    }
    this.#isPreviewRunning = false;
  }
}
