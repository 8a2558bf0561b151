// Plane geometry. A point is [x, y]. A row of n slots is a ring of 2n + 2 points: along its entrance, then back
// along its rear. A single slot is a row with n = 1.

const UNIT_SQUARE = [
  [0, 0],
  [1, 0],
  [1, 1],
  [0, 1],
];

export const add = (a, b) => [a[0] + b[0], a[1] + b[1]];
export const subtract = (a, b) => [a[0] - b[0], a[1] - b[1]];
export const scale = (a, factor) => [a[0] * factor, a[1] * factor];
export const dot = (a, b) => a[0] * b[0] + a[1] * b[1];
export const cross = (a, b) => a[0] * b[1] - a[1] * b[0];
export const computeDistance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
export const computeCentre = (points) => scale(points.reduce(add), 1 / points.length);
export const rotateArray = (items, shift) => [...items.slice(shift), ...items.slice(0, shift)];

/** Return the vector of each side of a polygon. */
export function computeSides(points) {
  return points.map((point, index) => subtract(points[(index + 1) % points.length], point));
}

/** Return the lowest and the highest corner of the bounding box of `points`. */
export function computeBounds(points) {
  return [Math.min, Math.max].map((select) =>
    points.reduce((bound, point) => [select(bound[0], point[0]), select(bound[1], point[1])]),
  );
}

export function isInsideBounds([x, y], [low, high]) {
  return x >= low[0] && x <= high[0] && y >= low[1] && y <= high[1];
}

export function isConvex(quad) {
  const sides = computeSides(quad);
  const turns = sides.map((side, index) => cross(side, sides[(index + 1) % 4]));
  return turns.every((turn) => turn > 0) || turns.every((turn) => turn < 0);
}

/** Return the one of `points` that is nearest to `target`, or undefined if none is within `radius`. */
export function findNearest(points, target, radius) {
  let nearest;
  for (const point of points) {
    const distance = computeDistance(point, target);
    if (distance <= radius) [nearest, radius] = [point, distance];
  }
  return nearest;
}

/** Return the four corners of each slot of the row `ring`, entrance first. */
export function splitRow(ring) {
  return Array.from({ length: ring.length / 2 - 1 }, (_, index) => [
    ring[index],
    ring[index + 1],
    ring.at(-index - 2),
    ring.at(-index - 1),
  ]);
}

/** Return the indices of the four outer corners of the row `ring`. */
export function getOuterIndices(ring) {
  return [0, ring.length / 2 - 1, ring.length / 2, ring.length - 1];
}

export function getOuterCorners(ring) {
  return getOuterIndices(ring).map((index) => ring[index]);
}

/** Return the row of `count` slots that are equal on the ground, and whose outer corners appear at `quad`. */
export function divideRow(quad, count) {
  const project = buildHomography(UNIT_SQUARE, quad);
  const steps = Array.from({ length: count + 1 }, (_, index) => index / count);
  return [...steps.map((step) => project([step, 0])), ...steps.toReversed().map((step) => project([step, 1]))];
}

/**
 * Return `ring` with the point `index` at `target`. An outer corner takes the row along, in perspective. An inner one
 * bends its edge as far as the nearest `fixedIndices` or outer corners, which makes up for a lens's distortion.
 */
export function moveRowCorner(ring, index, target, fixedIndices) {
  if (!getOuterIndices(ring).includes(index)) {
    const stops = [...getOuterIndices(ring), ...fixedIndices];
    const before = Math.max(...stops.filter((stop) => stop < index));
    const after = Math.min(...stops.filter((stop) => stop > index));
    const computeWeight = (other) => Math.min((other - before) / (index - before), (after - other) / (after - index));
    return ring.map((point, other) =>
      add(point, scale(subtract(target, ring[index]), Math.max(0, computeWeight(other)))),
    );
  }
  const moved = ring.with(index, target);
  if (ring.length === 4 || !isConvex(getOuterCorners(moved))) return moved;
  return ring.map(buildHomography(getOuterCorners(ring), getOuterCorners(moved)));
}

/** Return the projective map that takes the convex quadrilateral `source` to `target`. */
function buildHomography(source, target) {
  // In homogeneous coordinates, a point's barycentric weights in the first three corners are each scaled by a
  // constant, which the fourth corner determines.
  const sourceWeights = computeBarycentricWeights(source, source[3]);
  const gains = computeBarycentricWeights(target, target[3]).map((weight, index) => weight / sourceWeights[index]);
  return (point) => {
    const weights = computeBarycentricWeights(source, point).map((weight, index) => weight * gains[index]);
    const total = weights[0] + weights[1] + weights[2];
    return weights.map((weight, index) => scale(target[index], weight / total)).reduce(add);
  };
}

/** Return the weights of `point` in the first three of `corners`, up to a common factor. */
function computeBarycentricWeights(corners, point) {
  const [a, b, c] = corners.map((corner) => subtract(corner, point));
  return [cross(b, c), cross(c, a), cross(a, b)];
}
