"""The tree of tf frames."""

from bisect import bisect_right

from park_core.arrays import NS_PER_S
from park_core.errors import InputError
from park_core.pose import Pose
from park_core.transform_buffer.link import HISTORY_NS, MIN_GAP_PERIODS, Link, MissingTransformError
from park_core.transform_buffer.trajectory import Trajectory

MAX_FRAMES = 10_000
MAX_LISTED_FRAMES = 40
MIN_CONFLICT_OUTLIERS = 10
MIN_STOPPED_NS = 3 * NS_PER_S
GROUND_FRAME = "base_footprint"  # REP 120
MAX_BASE_HEIGHT_M = 2.0


class TransformBuffer:
    """Interpolates between transforms, and never extrapolates.

    As in tf2, a late transform is inserted into its link's history. Time has restarted only when a link's stamps
    step back and then continue from there.
    """

    def __init__(self) -> None:
        self.restarts = 0  # how often time has restarted on a link
        self._links: dict[str, Link] = {}  # by child frame
        self._overridden_links: dict[str, Link] = {}  # static links whose child has another link
        self._fallback_roots: dict[str, str] = {}  # frame posed by `add_fallback`: the root of its rigid subtree

    @property
    def frames(self) -> list[str]:
        """The names of all frames, sorted."""
        return sorted({*self._links, *(link.parent for link in self._links.values())})

    def add_transform(self, parent: str, child: str, stamp_ns: int, pose: Pose, static: bool = False) -> None:
        """Add the `pose` of `child` in `parent` from a trusted source, so that a jump takes effect at once."""
        self._check_link(parent, child)
        self._release_fallback(parent, child, static)
        self._add_pose(parent, child, stamp_ns, pose, static, reject_outliers=False)

    def receive_transform(
        self, parent: str, child: str, stamp_ns: int, pose: Pose, static: bool = False, received_ns: int | None = None
    ) -> None:
        """Add a transform from a tf message. An outlier is dropped, and a jump takes effect once it is confirmed.

        `received_ns` stands in for the stamps of a publisher that leaves all of them at 0.
        """
        self._check_link(parent, child)
        if static or stamp_ns:
            self._release_fallback(parent, child, static)
        if static:
            self._add_pose(parent, child, stamp_ns, pose, is_static=True, reject_outliers=False)
        else:
            self._receive_pose(parent, child, stamp_ns, pose, received_ns)

    def add_fallback(self, parent: str, child: str, stamp_ns: int, pose: Pose, received_ns: int | None = None) -> None:
        """Add a pose from an Odometry message. It is used only while no tf link moves `child`."""
        if child in self._fallback_roots or not self.get_moving_parents(child):
            root = self._fallback_roots.get(child) or self.get_root(child)
            self._check_link(parent, root)
            self._receive_pose(parent, root, stamp_ns, pose @ self.lookup_transform(child, root), received_ns)
            self._fallback_roots[child] = root

    def get_moving_parents(self, frame: str) -> list[str]:
        """Return the frames in which `frame` moves, nearest first: by REP 105, odom and then map."""
        return [link.parent for link in self._get_moving_links(frame)]

    def get_stamps(self, frame: str, after_ns: int | None = None) -> list[int]:
        """Return the ascending stamps, later than `after_ns`, of the nearest link on which `frame` moves."""
        links = self._get_moving_links(frame)
        stamps = links[0].history.stamps if links else []
        return stamps[0 if after_ns is None else bisect_right(stamps, after_ns) :]

    def get_clock_offsets(self, frame: str) -> list[int]:
        """Return stamp minus receive time, in ns, for the latest poses of the nearest link on which `frame` moves."""
        links = self._get_moving_links(frame)
        return list(links[0].clock_offsets_ns) if links else []

    def get_root(self, frame: str) -> str:
        """Return the root of the tree that contains `frame`."""
        chain = self._get_chain(frame)
        return chain[-1].parent if chain else frame

    def are_connected(self, frame: str, other: str) -> bool:
        """Return whether both frames are in one tree."""
        return self.get_root(frame) == self.get_root(other)

    def compute_motion(self, frame: str, start_ns: int, end_ns: int) -> Pose | None:
        """Return the pose of `frame` at `end_ns` relative to its pose at `start_ns`, or None if that is unknown.

        If the poses lag behind, the latest interval of the same duration is used.
        """
        chain = self._get_chain(frame)
        index = next((index for index, link in enumerate(chain) if not link.is_static), None)
        if index is None:
            return None
        stamps = chain[index].history.stamps
        lag_ns = max(start_ns, end_ns, stamps[-1]) - stamps[-1]
        try:
            start = _compose_links(chain[: index + 1], max(start_ns - lag_ns, stamps[0]))
            end = _compose_links(chain[: index + 1], max(end_ns - lag_ns, stamps[0]))
        except MissingTransformError:
            return None
        return start.inverse() @ end

    def lookup_transform(self, target: str, source: str, stamp_ns: int | None = None) -> Pose:
        """Return the pose of `source` in `target` at `stamp_ns`, or from each link's latest transform for None."""
        if not self.are_connected(target, source):
            frames = ", ".join(self.frames[:MAX_LISTED_FRAMES]) or "none"
            raise MissingTransformError(f"no transform links '{target}' to '{source}' (frames on tf: {frames})")
        source_chain, target_chain = self._get_chain(source), self._get_chain(target)
        while source_chain and target_chain and source_chain[-1] is target_chain[-1]:
            del source_chain[-1], target_chain[-1]
        source_pose = _compose_links(source_chain, stamp_ns)
        return _compose_links(target_chain, stamp_ns).inverse() @ source_pose if target_chain else source_pose

    def compute_base_height(self, base_frame: str) -> float:
        """Return the height of `base_frame` above `base_footprint` in metres, or 0 if tf does not give it."""
        prefix, separator, _ = base_frame.rpartition("/")
        ground_frame = prefix + separator + GROUND_FRAME
        overridden = self._overridden_links.get(base_frame)
        if overridden and overridden.parent == ground_frame:
            height_m = overridden.history.poses[-1].position[2]
        elif self.are_connected(ground_frame, base_frame):
            height_m = self.lookup_transform(ground_frame, base_frame).position[2]
        else:
            return 0.0
        return round(float(height_m), 3) if 0 < height_m <= MAX_BASE_HEIGHT_M else 0.0

    def list_faults(self, frame: str, include_past: bool = False, now_ns: int = 0) -> list[str]:
        """Describe the faults of the links above `frame`. Without `include_past`, only those of the last 10 s.

        A link has stopped if it is far behind the other links, or behind `now_ns`.
        """
        faults = []
        newest_ns = max([now_ns, *(link.history.stamps[-1] for link in self._get_moving_links(frame))])
        for link in self._get_chain(frame):
            name = f"tf '{link.parent}' to '{link.child}'"
            if overridden := self._overridden_links.get(link.child):
                faults.append(f"{name} conflicts with a static transform from '{overridden.parent}', which is ignored")
            if link.is_static:
                continue
            if include_past or link.history.stamps[-1] - link.last_outlier_ns < HISTORY_NS:
                faults += _describe_outliers(name, link)
            lag_ns = newest_ns - link.history.stamps[-1]
            if lag_ns > max(MIN_STOPPED_NS, MIN_GAP_PERIODS * link.history.period_ns):
                faults.append(
                    f"{name} is {lag_ns / NS_PER_S:.1f} s behind other inputs: it has stopped, or uses another clock"
                )
            if include_past and link.longest_gap_ns:
                faults.append(f"{name} stopped for {link.longest_gap_ns / NS_PER_S:.1f} s while the vehicle moved")
        return faults

    def _release_fallback(self, parent: str, child: str, is_static: bool) -> None:
        """Let tf take over a link that `add_fallback` has fed."""
        if child in self._fallback_roots.values():
            self._fallback_roots = {frame: root for frame, root in self._fallback_roots.items() if root != child}
            if is_static or self._links[child].parent != parent:
                del self._links[child]

    def _receive_pose(self, parent: str, child: str, stamp_ns: int, pose: Pose, received_ns: int | None) -> None:
        link = self._links.get(child)
        is_unstamped = stamp_ns == 0
        if link and not link.is_static:
            if is_unstamped and not link.uses_receive_times:
                raise InputError("its stamp is 0, unlike those of the link's other transforms")
            if link.uses_receive_times and not is_unstamped and link.history.stamps != [0]:
                del self._links[child]
        stamp_ns = stamp_ns or received_ns or 0
        link = self._add_pose(parent, child, stamp_ns, pose, is_static=False, reject_outliers=True)
        link.uses_receive_times = is_unstamped
        if received_ns and link.parent == parent:
            link.clock_offsets_ns.append(stamp_ns - received_ns)

    def _add_pose(
        self, parent: str, child: str, stamp_ns: int, pose: Pose, is_static: bool, reject_outliers: bool
    ) -> Link:
        """Return the link of `child` after the addition."""
        link = self._links.get(child)
        if link and not (link.is_static or is_static):
            restart_count = link.restart_count
            link.add_pose(parent, stamp_ns, pose, reject_outliers)
            self.restarts += link.restart_count - restart_count
            return link
        new_link = Link(parent, child, Trajectory([stamp_ns], [pose]), is_static)
        if link and not link.is_static:
            self._overridden_links[child] = new_link
            return link
        if link and (link.parent != parent or not is_static):
            self._overridden_links[child] = link
        self._links[child] = new_link
        return new_link

    def _check_link(self, parent: str, child: str) -> None:
        if child in self._links and self._links[child].parent == parent:
            return
        if not (parent and child):
            raise InputError("frame_id or child_frame_id is empty")
        if parent == child:
            raise InputError(f"frame_id and child_frame_id are both '{child}'")
        if any(link.parent == child for link in self._get_chain(parent)):
            raise InputError(f"its parent '{parent}' is already a descendant of '{child}'")
        if len(self._links) >= MAX_FRAMES:
            raise InputError(f"tf has reached the limit of {MAX_FRAMES} frames")

    def _get_chain(self, frame: str) -> list[Link]:
        """Return the links from `frame` up to its root. `_check_link` keeps the tree free of cycles."""
        chain = []
        while link := self._links.get(frame):
            chain.append(link)
            frame = link.parent
        return chain

    def _get_moving_links(self, frame: str) -> list[Link]:
        return [link for link in self._get_chain(frame) if not link.is_static]


def _compose_links(chain: list[Link], stamp_ns: int | None) -> Pose:
    if not chain:
        return Pose.planar()
    pose = chain[0].interpolate_pose(stamp_ns)
    for link in chain[1:]:
        pose = link.interpolate_pose(stamp_ns) @ pose
    return pose


def _describe_outliers(name: str, link: Link) -> list[str]:
    faults = []
    if link.conflicting_parent:
        faults.append(f"{name} conflicts with a second parent, '{link.conflicting_parent}', which is ignored")
    if link.outlier_count >= MIN_CONFLICT_OUTLIERS:
        faults.append(
            f"{name} seems to have two publishers: {link.outlier_count} transforms conflict with the others in pose or "
            "stamp, and were dropped"
        )
    elif link.outlier_count:
        faults.append(f"{name}: dropped {link.outlier_count} transforms with an implausible pose or stamp")
    return faults
