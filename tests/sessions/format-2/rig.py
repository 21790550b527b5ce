from hairpin.scenarios import Backend, Run


class Rig(Backend):
    def run(self, scenario, seed):
        if seed % 9 == 0:
            return Run(error="the server did not answer")
        if scenario["gap_m"] > 55:
            return Run(invalid=True, error="off the map")
        return Run({"room_m": scenario["gap_m"] - scenario["speed_mps"]}, 60.0, signature=scenario["side"])
