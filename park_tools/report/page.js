const drive = JSON.parse(document.getElementById("drive").textContent);
const [map, view, slider, floorSelect] = ["map", "view", "time", "floor"].map((id) => document.getElementById(id));
const floorElements = [];  // [element, floor]
let selectedId = null;

function appendSvgElement(parent, name, attributes, floor) {
  const element = document.createElementNS(map.namespaceURI, name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  if (floor !== undefined) floorElements.push([element, floor]);
  return parent.appendChild(element);
}

// A mapper without a site file has ids of up to ten digits, which do not fit into a slot.
function formatId(id) {
  return id < 10000 ? String(id) : `…${String(id).slice(-3)}`;
}

function drawSlot(parent, slot, floor) {
  const group = appendSvgElement(parent, "g", { class: `slot ${slot.state}${slot.unpainted ? " unpainted" : ""}`, "data-id": slot.id }, floor);
  const [x, y] = [0, 1].map((axis) => slot.points.reduce((sum, point) => sum + point[axis], 0) / 4);
  appendSvgElement(group, "polygon", { points: slot.points.join(" ") });
  appendSvgElement(group, "polyline", { class: "entrance", points: slot.points.slice(0, 2).join(" ") });
  appendSvgElement(group, "text", { x, y }).textContent = formatId(slot.id) + (slot.badly_parked ? "!" : "");
}

function showFloor(floor) {
  floorSelect.value = floor;
  for (const [element, elementFloor] of floorElements) element.style.display = elementFloor === floor ? "" : "none";
}

function highlightSelectedSlot() {
  for (const group of document.querySelectorAll(".slot")) group.classList.toggle("selected", +group.dataset.id === selectedId);
}

function showProgress({ progress, seconds }) {
  document.getElementById("clock").textContent += progress ? `, ${progress.phase}` : "";
  route.setAttribute("points", progress?.route.join(" ") ?? "");
  goal.setAttribute("points", progress?.goal.join(" ") ?? "");
  for (const row of document.querySelectorAll("#events tbody tr")) row.classList.toggle("future", row.dataset.seconds > seconds + 0.5);
}

function showView(index) {
  const viewData = drive.views[index];
  slider.value = index;
  document.getElementById("clock").textContent = `${viewData.seconds.toFixed(1)} s`;
  view.replaceChildren();
  view.setAttribute("viewBox", `0 0 ${viewData.size.join(" ")}`);
  const [width, height] = viewData.size;
  const frame = appendSvgElement(view, "svg", { width, height });  // clips the slots to the image
  if (viewData.image) appendSvgElement(frame, "image", { href: viewData.image, width, height, preserveAspectRatio: "none" });
  for (const sighting of viewData.sightings) drawSlot(frame, sighting);
  vehicle.setAttribute("points", viewData.body.join(" "));
  if (drive.events.length) showProgress(viewData);
  if (+floorSelect.value !== viewData.floor) showFloor(viewData.floor);
  highlightSelectedSlot();
}

function showNearestView(seconds) {
  const timeDifferences = drive.views.map((viewData) => Math.abs(viewData.seconds - seconds));
  showView(timeDifferences.indexOf(Math.min(...timeDifferences)));
}

function selectSlot(id, showClosestSighting) {
  const slot = drive.slots.find((slot) => slot.id === id);
  selectedId = id;
  document.getElementById("about").textContent = slot
    ? `Slot ${id}: ${slot.state}${slot.badly_parked ? ", with a car across its line" : ""}, ${slot.unpainted ? "unpainted, " : ""}${slot.type}, ` +
      `±${Math.round(100 * slot.sigma_m)} cm, depth ${slot.depth_measured ? "measured" : "assumed"}` +
      (slot.clear_depth_m ? `, seen clear to ${slot.clear_depth_m.toFixed(1)} m` : "") +
      (slot.wheel_stop_m ? `, wheel stop at ${slot.wheel_stop_m.toFixed(1)} m.` : ".")
    : `Sighting ${id} is not part of any mapped slot.`;
  const rows = document.querySelector("#evidence tbody");
  rows.replaceChildren();
  for (const sighting of slot?.evidence ?? []) {
    const row = rows.insertRow();
    for (const value of sighting) row.insertCell().textContent = value;
    row.cells[1].className = `key ${sighting[1]}`;
    row.onclick = () => showNearestView(sighting[0]);
  }
  document.getElementById("evidence").hidden = !rows.rows.length;
  if (showClosestSighting && rows.rows.length) showNearestView(slot.evidence.reduce((a, b) => (b[2] < a[2] ? b : a))[0]);
  highlightSelectedSlot();
}

function enablePanAndZoom() {
  const box = map.viewBox.baseVal;
  const getPointerPosition = (event) => new DOMPoint(event.clientX, event.clientY).matrixTransform(map.getScreenCTM().inverse());
  map.onwheel = (event) => {
    event.preventDefault();
    const pointer = getPointerPosition(event);
    const factor = event.deltaY > 0 ? 1.25 : 0.8;
    Object.assign(box, {
      x: pointer.x + (box.x - pointer.x) * factor, y: pointer.y + (box.y - pointer.y) * factor,
      width: box.width * factor, height: box.height * factor,
    });
  };
  map.onpointermove = (event) => {
    const scale = map.getScreenCTM().a;
    if (event.buttons) Object.assign(box, { x: box.x - event.movementX / scale, y: box.y - event.movementY / scale });
  };
}

map.setAttribute("viewBox", `0 0 ${drive.size.join(" ")}`);
for (const name of ["mosaics", "free_space"]) {
  const group = appendSvgElement(map, "g", { id: name });
  for (const { corners: [[x, y], [right, bottom]], image, floor } of drive[name]) {
    appendSvgElement(group, "image", { href: image, x, y, width: right - x, height: bottom - y, preserveAspectRatio: "none" }, floor);
  }
}
document.getElementById("show_free_space").onchange = (event) => {
  document.getElementById("free_space").style.display = event.target.checked ? "" : "none";
};
const floors = [...new Set([...drive.views, ...drive.slots].map((item) => item.floor))].sort((a, b) => a - b);
for (const floor of floors) {
  floorSelect.add(new Option(floor, floor));
  for (const [className, points] of [["path odometry", drive.odometry], ["path", drive.path]]) {
    const commands = points.map(([x, y, pointFloor], index) => (pointFloor === floor ? `${points[index - 1]?.[2] === floor ? "L" : "M"}${x} ${y}` : ""));
    appendSvgElement(map, "path", { class: className, d: commands.join("") }, floor);
  }
}
for (const [cx, cy, floor] of drive.closures) appendSvgElement(map, "circle", { class: "closure", cx, cy, r: 0.7 }, floor);
floorSelect.parentElement.hidden = floors.length < 2;
for (const slot of drive.slots) drawSlot(map, slot, slot.floor);
for (const { points, floor } of drive.manoeuvre) appendSvgElement(map, "polygon", { class: "manoeuvre", points: points.join(" ") }, floor);
const goal = appendSvgElement(map, "polygon", { class: "chosen", points: drive.goal?.points.join(" ") ?? "" }, drive.goal?.floor);
const route = appendSvgElement(map, "polyline", { id: "route", class: "chosen" });
const vehicle = appendSvgElement(map, "polygon", { id: "vehicle" });

document.body.onclick = (event) => {
  const item = event.target.closest("[data-id]");
  if (item) selectSlot(+item.dataset.id, !view.contains(item));
  const seconds = event.target.closest("[data-seconds]")?.dataset.seconds;
  if (seconds) showNearestView(+seconds + 0.3);  // a view has the progress that preceded it
  if (item?.tagName === "TR") view.scrollIntoView({ block: "center" });
};
floorSelect.onchange = () => showFloor(+floorSelect.value);
slider.max = drive.views.length - 1;
slider.oninput = () => showView(+slider.value);
enablePanAndZoom();
showFloor(drive.views[0].floor);
showView(Math.floor(drive.views.length * (drive.manoeuvre.length ? 0.85 : 0.5)));
