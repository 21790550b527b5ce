from hairpin.scenarios import Backend, Run


class Rig(Backend):
    def run(self, scenario, seed):
        if seed % 6 == 0:
            return Run(error="the server did not answer")
        return Run({"min_distance_m": scenario["gap_m"] - 25 - scenario["cars"]}, 60 + scenario["gap_m"])
