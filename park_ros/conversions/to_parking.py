"""Builds the messages that this package publishes, for the nodes and for bags alike."""

from array import array
from collections.abc import Iterable
from typing import Any

import numpy as np

from park_core.arrays import NS_PER_S
from park_core.changes import Changes
from park_core.enums import SlotState, SlotType
from park_core.ground import GroundView
from park_core.pose import Pose
from park_core.slot import Observation, Outline, Sighting, Slot
from park_predict.choice import Choice, NoChoice, Request
from park_predict.lot_forecast import LotForecast
from park_predict.manoeuvre import CELL_M, Keepout
from park_predict.predictor import Forecast
from park_ros.conversions.from_standard import Message
from park_ros.conversions.to_standard import StandardMessages

STATE_CODES = {SlotState.UNKNOWN: 0, SlotState.VACANT: 1, SlotState.OCCUPIED: 2}
TYPE_CODES = {SlotType.PERPENDICULAR: 0, SlotType.PARALLEL: 1, SlotType.SLANTED: 2}
MANOEUVRE_CODES = {None: 0, True: 1, False: 2}  # by `nose_in`
OCCUPIED_CELL = 100
GROUND_CLASS_BITS = 2


class Messages(StandardMessages):
    """Builds this package's own messages, besides the standard ones."""

    def build_keepout(self, mask: Keepout, header: Message) -> Message:
        """Return `mask` as an `OccupancyGrid` whose cells are 0 or 100."""
        height, width = mask.cells.shape
        origin = self.build_pose(Pose.planar(*mask.origin))
        info = self.create_message(
            "nav_msgs/msg/MapMetaData", resolution=CELL_M, width=width, height=height, origin=origin
        )
        data = array("b", (mask.cells * np.int8(OCCUPIED_CELL)).tobytes())
        return self.create_message("nav_msgs/msg/OccupancyGrid", header=header, info=info, data=data)

    def build_observation(self, observation: Observation, inhibition: NoChoice | None = None) -> Message:
        """Return a `SightingArray`. An `inhibition` tells the predictor to offer no slot."""
        odometry = {"odom_viewpoint": self.build_pose(observation.odom_viewpoint)} if observation.odom_viewpoint else {}
        return self.create_message(
            "valet_parking/msg/SightingArray",
            header=self.build_header(observation.frame, observation.stamp_ns),
            source=observation.source,
            viewpoint=self.build_pose(observation.viewpoint),
            footprint=self.build_points(observation.footprint),
            seen=array("B", b"" if observation.seen is None else observation.seen.tobytes()),
            odom_frame=observation.odom_frame,
            sightings=[self._build_sighting(sighting) for sighting in observation.sightings],
            far_sightings=[self._build_sighting(sighting) for sighting in observation.far_sightings],
            inhibit_code=inhibition.code.value if inhibition else 0,
            inhibit_reason=inhibition.reason if inhibition else "",
            **odometry,
            **_build_ground_fields(observation.ground),
        )

    def build_slot(self, slot: Slot) -> Message:
        """Return a `Slot` message."""
        return self.create_message(
            "valet_parking/msg/Slot",
            id=slot.id,
            outline=self._build_outline(slot.outline),
            state=STATE_CODES[slot.state],
            last_state=STATE_CODES[slot.last_state],
            last_seen=self.build_time(slot.last_seen_ns),
            badly_parked=slot.badly_parked,
            floor=slot.floor,
            confidence=slot.confidence,
            sigma_m=slot.sigma_m,
            unpainted=slot.unpainted,
            tags=[tag.value for tag in slot.tags],
            **slot.clearance._asdict(),
        )

    def build_forecast(self, forecast: Forecast, header: Message) -> Message:
        """Return a `ForecastArray`."""
        row_class = self._get_class("valet_parking/msg/SlotForecast")
        rows = [row_class(slot_id=slot_id, probability_free=free) for slot_id, free in forecast.probabilities.items()]
        horizons_s = list(forecast.horizons_s)
        return self.create_message(
            "valet_parking/msg/ForecastArray", header=header, horizons_s=horizons_s, forecasts=rows
        )

    def build_choice(self, choice: Choice | NoChoice, header: Message) -> Message:
        """Return a `SlotChoice`. It is not `available` for a `NoChoice`."""
        if isinstance(choice, NoChoice):
            return self.create_message(
                "valet_parking/msg/SlotChoice",
                header=header,
                available=False,
                reason=choice.reason,
                error_code=choice.code.value,
            )
        return self.create_message(
            "valet_parking/msg/SlotChoice",
            header=header,
            available=True,
            slot=self.build_slot(choice.slot),
            goal=self.build_pose(choice.manoeuvre.goal),
            staging=self.build_pose(choice.manoeuvre.staging),
            nose_in=choice.manoeuvre.nose_in,
            arrival_s=choice.arrival_s,
            probability_free=choice.probability_free,
            expected_s=choice.expected_s,
            tags=[tag.value for tag in choice.tags],
            reserved=choice.reserved,
            unseen_depth_m=choice.manoeuvre.unseen_depth_m,
        )

    def build_request_fields(self, request: Request, header: Message) -> dict[str, Any]:
        """Return the fields of the `ChooseSlot` request in which a vehicle sends its own `request` to its hub."""
        assert request.start
        assert request.vehicle
        fields = request.vehicle.model_dump(include={"length_m", "width_m", "rear_overhang_m"})
        for name, position in (("destination", request.destination), ("committed_slot", request.committed_centre)):
            if position is not None:
                point = self.build_points(position[None])[0]
                fields[name] = self.create_message("geometry_msgs/msg/PointStamped", header=header, point=point)
        return fields | {
            "start": self.build_stamped_pose(request.start, header),
            "manoeuvre": MANOEUVRE_CODES[request.nose_in],
            "tags": [tag.value for tag in request.tags],
            "only_tagged": request.only_tagged,
            "types": [TYPE_CODES[slot_type] for slot_type in request.types],
            "exclude": list(request.exclude),
            "held_id": request.held_id,
            "count": 1,
        }

    def build_lot_forecast(self, forecast: LotForecast) -> Message:
        """Return a `LotForecast` message, stamped with the time of its count."""
        count = self.create_message(
            "valet_parking/msg/LotCount",
            header=self.build_header("", round(forecast.count.time_s * NS_PER_S)),
            lot=forecast.count.lot,
            free=float(forecast.count.free),
            capacity=float(forecast.count.capacity),
        )
        low, median, high = forecast.free.T.tolist()
        horizons_s = forecast.horizons_s.tolist()
        return self.create_message(
            "valet_parking/msg/LotForecast", count=count, horizons_s=horizons_s, low=low, free=median, high=high
        )

    def _build_sighting(self, sighting: Sighting) -> Message:
        return self.create_message(
            "valet_parking/msg/Sighting",
            slot_id=sighting.slot_id,
            outline=self._build_outline(sighting.outline),
            state=STATE_CODES[sighting.state],
            badly_parked=sighting.badly_parked,
            confidence=sighting.confidence,
            state_confidence=sighting.state_confidence,
            sigma_m=sighting.sigma_m,
            from_lot_camera=sighting.from_lot_camera,
            **sighting.clearance._asdict(),
        )

    def _build_outline(self, outline: Outline) -> Message:
        return self.create_message(
            "valet_parking/msg/SlotOutline",
            corners=self.build_points(outline.corners),
            type=TYPE_CODES[outline.type],
            depth_measured=outline.depth_measured,
        )


class LayerMessages:
    """Builds the layer's messages. It caches each slot's message, so that a full layer needs no conversion."""

    def __init__(self, messages: Messages, number: int) -> None:
        """`number` is the sequence number of the empty layer."""
        self._messages = messages
        self._number = number
        self._slots: dict[int, Message] = {}

    def build_changes(self, changes: Changes, header: Message) -> Message:
        """Return a `SlotChanges`, and apply it to the cache. Every update must be passed, in order."""
        changed_slots = {slot.id: self._messages.build_slot(slot) for slot in changes.slots}
        self._number = changes.number
        self._slots.update(changed_slots)
        for slot_id in changes.removed:
            self._slots.pop(slot_id, None)
        return self._build_message("SlotChanges", header, changed_slots.values(), removed=changes.removed)

    def build_full_layer(self, header: Message) -> Message:
        """Return a `SlotArray` of all slots, in ascending order of id."""
        return self._build_message("SlotArray", header, (self._slots[slot_id] for slot_id in sorted(self._slots)))

    def _build_message(self, name: str, header: Message, slots: Iterable[Message], **fields: Any) -> Message:
        return self._messages.create_message(
            f"valet_parking/msg/{name}", header=header, number=self._number, slots=list(slots), **fields
        )


def _build_ground_fields(ground: GroundView | None) -> dict[str, Any]:
    if ground is None:
        return {}
    cells = ground.classes | (ground.camera_indices << GROUND_CLASS_BITS)
    return {
        "ground": array("B", cells.tobytes()),
        "ground_columns": cells.shape[1],
        "ground_cameras": ground.cameras.ravel().tolist(),
    }
