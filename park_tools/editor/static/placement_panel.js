// The panel that places a fixed camera on the map: a plan view, the state of the fit, and the node's configuration.

import { findNearest } from "./geometry.js";
import { createShape, getElement } from "./page.js";
import { Viewport } from "./viewport.js";

const MIN_POINT_COUNT = 4;
const SNAP_RADIUS_PX = 8;

export class PlacementPanel {
  #layout;
  #photograph;
  #plan;
  #points = []; // ground point records
  #problem = "";
  #drawnSlots = createShape("g", {});
  #projectedSlots = createShape("g", {});

  /** `photograph` is the main viewport. With a map, a click on the plan calls `onPick` with its position. */
  constructor(layout, photograph, onPick) {
    this.#layout = layout;
    this.#photograph = photograph;
    photograph.background.append(this.#projectedSlots);
    const corners = layout.mapped_slots.flat();
    const plan = (this.#plan = new Viewport(getElement("plan"), corners[0] ?? [0, 0], true));
    for (const slot of layout.mapped_slots) plan.shapes.append(plan.createOutline("polygon", slot, "mapped"));
    plan.shapes.append(this.#drawnSlots);
    plan.addEventListener("render", () => this.#drawMarkers());
    if (!layout.background) return;
    plan.showTiles(layout.background, layout.floor);
    plan.fitPoints(corners);
    const click = (point) =>
      onPick(
        (findNearest(corners, point, SNAP_RADIUS_PX / plan.zoom) ?? point).map((value) => Number(value.toFixed(2))),
      );
    plan.onPress = () => ({ click });
  }

  /** Show the ground point records `points`, for a layout with `slotCount` slots. */
  showPoints(points, slotCount) {
    this.#points = points;
    const complete = points.filter(({ position }) => !position.includes(null));
    const isPlaced = complete.length >= MIN_POINT_COUNT && !this.#problem;
    const source = this.#layout.background ? "click each on this map" : "type the map x and y of each";
    let text =
      `Only a hub needs this. Add ${MIN_POINT_COUNT} or more ground points around the slots, and ${source}. ` +
      `${complete.length} so far.`;
    if (complete.length >= MIN_POINT_COUNT)
      text = isPlaced ? `Placed by ${complete.length} points.` : `Not placed: ${this.#problem}.`;
    getElement("placement_state").textContent = text;
    getElement("placement_state").classList.toggle("problem", complete.length >= MIN_POINT_COUNT && !isPlaced);
    getElement("configuration").hidden = !isPlaced;
    getElement("configuration").lastElementChild.textContent = this.#formatConfiguration(complete, slotCount);
    this.#plan.svg.toggleAttribute("hidden", !this.#layout.background && !this.#drawnSlots.children.length);
    this.#plan.requestRender();
  }

  /** Show the server's `preview`: the drawn slots on the plan, and the mapped ones on the photograph. */
  showPreview({ states, outlines = [], projected_slots: projected = [], placement_problem: problem = "" }) {
    this.#problem = problem;
    if (!this.#layout.background && outlines.length) {
      this.#plan.origin = outlines[0][0];
      this.#plan.svg.removeAttribute("hidden");
      this.#plan.fitPoints(outlines.flat());
    }
    this.#drawnSlots.replaceChildren(
      ...outlines.flatMap((outline, index) => [
        this.#plan.createOutline("polygon", outline, states[index]),
        this.#plan.createOutline("polyline", outline.slice(0, 2)),
      ]),
    );
    this.#projectedSlots.replaceChildren(
      ...projected.map((quad) => this.#photograph.createOutline("polygon", quad, "mapped")),
    );
  }

  #drawMarkers() {
    this.#plan.overlay.replaceChildren(
      ...this.#points.flatMap(({ position }, index) => {
        if (position.includes(null)) return [];
        const [x, y] = this.#plan.toScreen(position);
        return [
          createShape("circle", { cx: x, cy: y, r: 4, class: "marker" }),
          createShape("text", { x, y: y - 12 }, index + 1),
        ];
      }),
    );
  }

  /** Return YAML. A camera without slots of its own takes the mapped ones, and so needs its points there. */
  #formatConfiguration(points, slotCount) {
    const numbers = points
      .flatMap(({ points, position }) => [...points[0], ...position])
      .map((value) => value.toFixed(2));
    const parameters = [
      "topic: /roof/image_raw",
      slotCount ? `layout: ${JSON.stringify(this.#layout.path)}` : `points: [${numbers.join(", ")}]`,
      `reference: ${JSON.stringify(this.#layout.image_path)}`,
      `ground_z_m: ${this.#layout.ground_z_m.toFixed(2)}`,
    ];
    return ["lot_cameras:", "  roof:", ...parameters.map((line) => `    ${line}`)].join("\n");
  }
}
