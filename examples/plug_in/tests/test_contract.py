from hairpin.harness.contract import BackendContract, GeneratorContract


class TestCrossbreed(GeneratorContract):
    generator = "crossbreed"


class TestPlatoon(BackendContract):
    backend = "platoon"
