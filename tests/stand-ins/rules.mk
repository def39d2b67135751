# Herd with stand-ins for the CUDA side and NCCL, under build/stand-ins. See README.md here.

STAND_INS := $(OUT)build/stand-ins
STAND_IN_OBJ := $(OBJ)/stand-ins

.PHONY: stand-ins
stand-ins: $(STAND_INS)/bin/herd $(addprefix $(STAND_INS)/lib/,libherd-cuda.so libnccl.so.2)
check check-lan: stand-ins

$(STAND_IN_OBJ)/%.o: %.c
	@mkdir -p $(@D)
	@echo "CC $< (stand-in)"
	@$(CC) $(HERD_CFLAGS) -Itests/stand-ins/include $(CFLAGS) -fPIC -MMD -MP -c $< -o $@

# The program lends its functions to the stand-ins, and looks for libraries among them first.
$(STAND_INS)/bin/herd: $(OBJ)/tools/main.o $(LIBHERD)
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $(LDFLAGS) $^ $(HERD_LIBS) -rdynamic \
		-Wl,--disable-new-dtags,-rpath,'$$ORIGIN/../lib' -o $@
	@for name in $(notdir $(LINKS)); do [ -L $(@D)/$$name ] || ln -s herd $(@D)/$$name; done

$(STAND_INS)/lib/libherd-cuda.so: $(STAND_IN_OBJ)/$(CUDA_DIR)/card.o \
		$(STAND_IN_OBJ)/tests/support/half_device.o \
		$(patsubst %,$(STAND_IN_OBJ)/tests/stand-ins/%.o,device pc runtime)
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) -shared $^ -lm -o $@
	@ln -sf $(@F) $(@D)/libnvidia-ml.so.1

$(STAND_INS)/lib/libnccl.so.2: $(patsubst %,$(STAND_IN_OBJ)/tests/stand-ins/%.o,nccl pc)
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) -shared $^ -o $@

.PHONY: soak
soak: all stand-ins
	@HERD_SOAK_FAULTS=$(or $(FAULTS),200) HERD_SOAK_SEED=$(or $(SEED),1) HERD_TEST_LAN=1 \
		HERD_BUILD=$(abspath $(OUT).) OPENBLAS_NUM_THREADS=1 $(or $(PYTHON),/usr/bin/python3) \
		-m pytest -q -rsfP -p no:cacheprovider tests/programs/train/test_soak.py
