BIN := .venv/bin
# The tests start hundreds of processes, each of which would compile the source again without cached bytecode.
TEST_ENVIRONMENT := PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
PYTEST_OPTIONS := --durations 20
WORKERS := --numprocesses 2 --dist worksteal
DATA := $(or $(PARK_DATA),../shared/data)
# The versions in Ubuntu 24.04, which Jazzy runs on.
JAZZY_LIBRARIES := numpy==1.26.4 opencv-python-headless==4.6.0.66 pandas==2.1.4 scipy==1.11.4

.PHONY: demo test lint test-live test-offline setup setup-python3.12 test-python3.12 weights priors lot-weights
.PHONY: raw-weights pairing-weights
demo: setup
	$(BIN)/park demo --out out/demo

# The live tests mostly wait, so the other checks run beside them, at a lower priority that keeps the nodes responsive.
test: .venv/.test-tools
	@$(MAKE) --no-print-directory --jobs 3 --keep-going --output-sync=target lint test-live test-offline

lint: .venv/.test-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	nice $(BIN)/lint-imports --no-logo
	nice $(BIN)/mypy

test-live: .venv/.test-tools
	$(TEST_ENVIRONMENT) $(BIN)/pytest $(PYTEST_OPTIONS) -m live $(WORKERS)

test-offline: .venv/.test-tools
	$(TEST_ENVIRONMENT) nice $(BIN)/pytest $(PYTEST_OPTIONS) -m 'not live' $(WORKERS)

# Without ROS, torch or the real data, from an install that is not editable. lanelet2 has no wheel after Python 3.12,
# so its tests run here, and the import makes sure that they are not skipped.
test-python3.12: setup-python3.12
	$(TEST_ENVIRONMENT) PARK_DATA= nice out/python3.12/bin/pytest $(PYTEST_OPTIONS) -m 'not live and not slow'

setup-python3.12:
	@python=$$(scripts/find_python.sh 3.12) && "$$python" -m venv out/python3.12
	out/python3.12/bin/pip install --quiet --no-compile '.[test]' $(JAZZY_LIBRARIES)
	out/python3.12/bin/python -c 'import lanelet2'

setup: .venv/.ready

WEIGHTS := park_perception/weights
TRAINING_SETS := $(abspath $(DATA))/slots/train.jsonl lap/labels.jsonl lots/labels.jsonl
PYTHON_MODULE := $(abspath $(BIN))/python -m
# $(1): a commit, whose source makes the data in out/$(1). $(2): the number of simulated car parks.
define make_training_data
	mkdir -p out/$(1) && git archive $(1) | tar -x -C out/$(1)
	cd out/$(1) && $(PYTHON_MODULE) park_tools simulate --training-lots $(2) --seed 1 --out lots
	cd out/$(1) && $(PYTHON_MODULE) park_tools.training.labelling.reference_drive $(abspath $(DATA))/odometry_drives/lap.json lap
endef
# The first run starts from 0.2.0's weights, which that commit holds.
weights: .venv/.test-tools
	$(call make_training_data,a393aef,260)
	cd out/a393aef && $(PYTHON_MODULE) park_tools train $(TRAINING_SETS) --share 0.3 --share 0.15 --share 0.55 \
		--from $(WEIGHTS)/slots.onnx --steps 3500 --batch-size 8 --learning-rate 0.001 --threads 1 --out joint.onnx
	$(call make_training_data,HEAD,360)
	cd out/HEAD && $(PYTHON_MODULE) park_tools train $(TRAINING_SETS) --share 0.28 --share 0.18 --share 0.54 \
		--from ../a393aef/joint.onnx --steps 2400 --learning-rate 0.001 --threads 1 --out slots.onnx
	cp out/HEAD/slots.onnx out/HEAD/slots.int8.onnx $(WEIGHTS)

# The bird's-eye network of release 0.2.0, from which the next two models start.
out/0.2.0/slots.onnx:
	mkdir -p $(@D)
	git show ea6d540:$(WEIGHTS)/slots.onnx > $@.part && mv $@.part $@

raw-weights: .venv/.test-tools out/0.2.0/slots.onnx
	$(BIN)/python -m park_tools.training.raw_detector.train $(DATA)/slots/train.jsonl --from out/0.2.0/slots.onnx \
		--lots 150 --steps 2000 --out out/raw_slots.onnx
	cp out/raw_slots.int8.onnx $(WEIGHTS)

pairing-weights: .venv/.test-tools out/0.2.0/slots.onnx
	$(BIN)/park simulate --training-lots 260 --seed 1 --out out/pairing_lots
	$(BIN)/python -m park_tools.training.pairing.train $(DATA)/slots/train.jsonl out/pairing_lots/labels.jsonl \
		--encoder-from out/0.2.0/slots.onnx --steps 800 --out out/pairing.onnx
	cp out/pairing.int8.onnx out/pairing.graph.onnx $(WEIGHTS)

priors: setup
	$(BIN)/python -m park_tools.forecasting.priors $(DATA)/history

lot-weights: .venv/.test-tools
	$(BIN)/park simulate --camera-lots 60 --seed 1 --out out/cameras
	$(BIN)/park simulate --camera-lots 100 --seed 2 --out out/more_cameras
	$(BIN)/park teach $(addprefix $(DATA)/lot_cameras/,cnrpark cnrpark cnrpark ufpr04 ufpr05 ufpr05 ufpr05) \
		$(DATA)/slots/train.jsonl out/cameras out/more_cameras out/more_cameras \
		--backbone none --steps 3000 --batch-size 128 --out out/occupancy.onnx
	cp out/occupancy.onnx park_perception/weights/

.venv/.ready: .python-version scripts/set_up.py scripts/ros-wheels.txt pyproject.toml package.xml CMakeLists.txt \
		$(wildcard msg/* srv/* action/* launch/*.py rviz/* config/*)
	@python=$(or $(PYTHON),$$(scripts/find_python.sh)) && "$$python" scripts/set_up.py
	@touch $@

# Compiling all of torch takes longer than compiling the few modules that are imported.
.venv/.test-tools: .venv/.ready
	@echo "set-up: installing the test tools and torch (several GB, a few minutes)"
	@$(BIN)/python -m pip install --quiet --no-compile --editable '.[cluster,lint,teach,test]'
	@touch $@
