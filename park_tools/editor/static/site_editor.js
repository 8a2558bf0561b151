// The editor of a site file. A record is one slot: {points, heights, locked, deleted, tags}, in map coordinates.

import { Editor } from "./editor.js";
import { add, computeCentre, computeDistance, computeSides, findNearest, scale } from "./geometry.js";
import { formatCount, getElement, readNumber, requestJson, showMessage } from "./page.js";
import { buildSlots } from "./site_rows.js";
import { areEqual } from "./store.js";
import { Viewport } from "./viewport.js";

const MAX_ROUNDING_M = 0.005;
const MAX_FIT_ZOOM = 25; // pixels per metre
const NO_MOSAIC = "This site has no mosaic yet. `park replay BAG --write-site` stores one.";

export class SiteEditor extends Editor {
  sharedRadius = 0.03;
  tools = {
    add: {
      hints: [
        "Click where the entrance of the slot, or of the row, starts. Esc cancels.",
        "Click where the entrance ends.",
        "Click the rear corner behind that.",
      ],
      buildGuide: (clicks) => (clicks.length === 3 ? buildSlots(clicks, readNumber("new_count")) : [clicks]),
      addRecords: (clicks) => this.#addSlots(buildSlots(clicks, readNumber("new_count"))),
    },
  };
  #site;
  #stored = new Map(); // by key: the slot as the server last sent it. A new slot has none
  #floor = 0;

  constructor(site) {
    const tileCorners = listTileCorners(site.background);
    super(new Viewport(getElement("canvas"), site.slots[0]?.corners[0] ?? tileCorners[0] ?? [0, 0], true));
    this.#site = site;
    this.#connectControls();
    this.#loadSlots(site.slots);
    const slotFloors = [...this.store.records.values()].map((record) => this.#getFloor(record));
    const floors = [...new Set([...slotFloors, ...site.background.tiles.map((tile) => tile.floor)])];
    getElement("floor").append(...floors.toSorted((a, b) => b - a).map((floor) => new Option(floor)));
    getElement("floor_field").hidden = floors.length < 2;
    getElement("problem").textContent = [...site.warnings, site.background.has_mosaic ? "" : NO_MOSAIC]
      .join(" ")
      .trim();
    this.#showFloor(floors[0] ?? 0);
  }

  isVisible(key, record) {
    if (this.#getFloor(record) !== this.#floor) return false;
    if (getElement("show_hidden").checked) return true;
    return !record.deleted && (!this.#isHidden(key) || record.locked || record.tags.length > 0);
  }

  isUnderneath(key) {
    return this.#isHidden(key);
  }

  listClasses(key, record) {
    const classes = {
      tagged: record.tags.length,
      deleted: record.deleted,
      unpublished: record.deleted || this.#isHidden(key),
    };
    return Object.keys(classes).filter((name) => classes[name]);
  }

  describeSlot(key, record) {
    const stored = this.#stored.get(key);
    if (this.#isHidden(key)) return { state: stored.state }; // its label would cover that of the slot above it
    const details = record.deleted ? ["deleted"] : [...record.tags, ...(record.locked ? ["locked"] : [])];
    const abbreviation = details.map((detail) => detail[0].toUpperCase()).join("");
    return { label: String(stored?.id ?? "new"), state: stored?.state ?? "unknown", details, abbreviation };
  }

  isValidSlot(quad) {
    const [minM, maxM] = this.#site.side_limits_m;
    return computeSides(quad)
      .map((side) => Math.hypot(...side))
      .every((lengthM) => lengthM >= minM && lengthM <= maxM);
  }

  /** A moved slot is locked, since its sightings would otherwise move it back. */
  moveRecord(record, points) {
    const heights = points.map((point, index) => record.heights[record.points.indexOf(point)] ?? record.heights[index]);
    return { ...record, points, heights, locked: true };
  }

  deleteSelection() {
    this.store.applyChanges(
      this.listSelected().map(([key, record]) => [
        key,
        this.#stored.has(key) ? { ...record, deleted: true } : undefined,
      ]),
    );
  }

  fitView() {
    const points = [...this.store.records].flatMap(([key, record]) =>
      this.isVisible(key, record) ? record.points : [],
    );
    const margins = points.flatMap((point) => [add(point, [2, 2]), add(point, [-2, -2])]);
    this.viewport.fitPoints(
      points.length ? margins : [[0, 0], ...listTileCorners(this.#site.background)],
      MAX_FIT_ZOOM,
    );
  }

  formatPosition([x, y]) {
    return `x ${x.toFixed(2)} m, y ${y.toFixed(2)} m in ${this.#site.frame}`;
  }

  updatePanel() {
    const slotCount = [...this.store.records].filter(([key, record]) => !record.deleted && !this.#isHidden(key)).length;
    getElement("summary").textContent = `${formatCount(slotCount, "slot")}, as last seen`;
    const selected = this.listSelected();
    if (!selected.length) return;
    const [key, record] = selected[0];
    const isSingle = selected.length === 1;
    const title = this.#stored.has(key) ? `Slot ${this.#stored.get(key).id}` : "New slot";
    getElement("selection_title").textContent = isSingle ? title : formatCount(selected.length, "slot");
    getElement("selection_details").textContent = isSingle ? this.#describeSelection(key, record) : "";
    const setCheckbox = (checkbox, isSet) => {
      checkbox.checked = selected.every(([, record]) => isSet(record));
      checkbox.indeterminate = !checkbox.checked && selected.some(([, record]) => isSet(record));
    };
    setCheckbox(getElement("locked"), ({ locked }) => locked);
    for (const box of getElement("tags").querySelectorAll("input"))
      setCheckbox(box, ({ tags }) => tags.includes(box.value));
    getElement("restore").hidden = !selected.some(([, record]) => record.deleted);
    getElement("delete").hidden = selected.every(([, record]) => record.deleted);
  }

  async save() {
    const unsavedKeys = this.store.listUnsavedKeys();
    const { slots } = await requestJson(
      "actions/save",
      unsavedKeys.map((key) => this.#buildEdit(key)),
    );
    const previous = this.#stored;
    this.#loadSlots(slots);
    const hiddenIds = [...this.#stored]
      .filter(([key]) => this.#isHidden(key) && (previous.get(key)?.published || unsavedKeys.includes(key)))
      .map(([, slot]) => slot.id);
    if (hiddenIds.length) {
      showMessage(
        `Saved. Hidden now, because of an overlap: ${formatCount(hiddenIds.length, "slot")} (${hiddenIds.slice(0, 10).join(", ")}).`,
      );
    }
  }

  /** Return each unsaved record with its slot's id, which is 0 for a new slot. */
  exportDraft() {
    return this.store.listUnsavedKeys().map((key) => [this.#stored.get(key)?.id ?? 0, this.#getUnsavedRecord(key)]);
  }

  importDraft(draft) {
    const keys = new Map([...this.#stored].map(([key, slot]) => [slot.id, key]));
    const known = draft.filter(([id]) => !id || keys.has(id));
    this.store.applyChanges(known.map(([id, record]) => [keys.get(id) ?? crypto.randomUUID(), record]));
  }

  #connectControls() {
    for (const tag of this.#site.tags) {
      const checkbox = Object.assign(document.createElement("input"), { type: "checkbox", value: tag });
      const label = Object.assign(document.createElement("label"), { className: "check" });
      label.append(checkbox, ` ${tag[0].toUpperCase()}${tag.slice(1)}`);
      getElement("tags").append(label);
      checkbox.onchange = () =>
        this.updateSelection((record) => ({
          ...record,
          tags: this.#site.tags.filter((name) => (name === tag ? checkbox.checked : record.tags.includes(name))),
        }));
    }
    getElement("locked").onchange = ({ target }) =>
      this.updateSelection((record) => ({ ...record, locked: target.checked }));
    getElement("restore").onclick = () => this.updateSelection((record) => ({ ...record, deleted: false }));
    getElement("show_hidden").onchange = () => this.refresh();
    getElement("floor").onchange = ({ target }) => this.#showFloor(Number(target.value));
    getElement("find").onchange = ({ target }) => target.value && this.#findSlot(target.value.trim());
  }

  /** Make `slots` the saved state. A slot that this page has added keeps its key, so that the history stays valid. */
  #loadSlots(slots) {
    const keys = new Map([...this.#stored].map(([key, slot]) => [slot.id, key]));
    const newKeys = new Map(
      [...this.store.records]
        .filter(([key]) => !this.#stored.has(key))
        .map(([key, record]) => [computeCentre(record.points), key]),
    );
    const claimNewKey = (slot) => {
      const centre = findNearest(newKeys.keys(), computeCentre(slot.corners), MAX_ROUNDING_M);
      const key = newKeys.get(centre);
      newKeys.delete(centre);
      return key;
    };
    this.#stored = new Map(slots.map((slot) => [keys.get(slot.id) ?? claimNewKey(slot) ?? String(slot.id), slot]));
    this.store.markSaved(
      [...this.#stored].map(([key, { corners, locked, deleted, tags }]) => {
        const record = {
          points: corners.map(([x, y]) => [x, y]),
          heights: corners.map(([, , z]) => z),
          locked,
          deleted,
          tags,
        };
        const current = this.store.records.get(key);
        return [key, areEqual(record, current) ? current : record]; // the same object is not drawn again
      }),
    );
  }

  /** An undone addition leaves no record, but its slot may have been saved. */
  #getUnsavedRecord(key) {
    return this.store.records.get(key) ?? { ...this.store.saved.get(key), deleted: true };
  }

  #buildEdit(key) {
    const { points, heights, locked, deleted, tags } = this.#getUnsavedRecord(key);
    const saved = this.store.saved.get(key);
    const setsOutline = !areEqual(points, saved?.points) || (locked && !saved.locked);
    const corners = setsOutline ? points.map((point, index) => [...point, heights[index]]) : null;
    return { id: this.#stored.get(key)?.id ?? 0, corners, locked, deleted, tags };
  }

  #addSlots(quads) {
    if (!quads.every((quad) => this.isValidRow(quad))) {
      showMessage(`Each side of a slot must be ${this.#site.side_limits_m.join(" to ")} m long.`);
      return;
    }
    const floorRecords = [...this.store.records.values()].filter((record) => this.#getFloor(record) === this.#floor);
    const heightsByCorner = new Map(floorRecords.map(({ points, heights }) => [points[0], heights[0]]));
    const changes = quads.map((points) => {
      const nearest = findNearest(heightsByCorner.keys(), points[0], Infinity);
      const heights = Array(4).fill(heightsByCorner.get(nearest) ?? this.#floor * this.#site.floor_height_m);
      return [crypto.randomUUID(), { points, heights, locked: true, deleted: false, tags: [] }];
    });
    this.store.applyChanges(changes);
    this.setTool("select");
    this.selectKeys(changes.map(([key]) => key));
  }

  #findSlot(text) {
    const [key] = [...this.#stored].find(([, slot]) => String(slot.id) === text) ?? [];
    const record = this.store.records.get(key);
    showMessage(record ? "" : `There is no slot ${text}.`);
    if (!record) return;
    this.#showFloor(this.#getFloor(record));
    getElement("show_hidden").checked ||= !this.isVisible(key, record);
    this.selectKeys([key]);
    this.viewport.fitPoints(record.points, MAX_FIT_ZOOM);
    this.viewport.svg.focus();
  }

  #showFloor(floor) {
    this.#floor = getElement("floor").value = floor;
    this.viewport.showTiles(this.#site.background, floor);
    this.refresh();
    this.fitView();
  }

  #describeSelection(key, { points, deleted }) {
    const size = `${computeDistance(points[0], points[1]).toFixed(2)} × ${computeDistance(points[1], points[2]).toFixed(2)} m.`;
    if (deleted) return `${size} Deleted: no drive adds a slot here.`;
    return this.#isHidden(key) ? `${size} Hidden: it is dormant, or overlaps another. Lock it to publish it.` : size;
  }

  /** Return whether the mapper leaves the stored slot `key` unpublished, although nobody has deleted it. */
  #isHidden(key) {
    const stored = this.#stored.get(key);
    return Boolean(stored && !stored.published && !stored.deleted);
  }

  #getFloor(record) {
    return Math.round(record.heights[0] / this.#site.floor_height_m);
  }
}

function listTileCorners({ tiles, tile_side_m: sideM }) {
  return tiles.flatMap(({ x, y }) => [scale([x, y], sideM), scale([x + 1, y + 1], sideM)]);
}
