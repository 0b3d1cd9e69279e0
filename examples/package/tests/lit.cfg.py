import os
import sysconfig

import lit.formats

config = globals()["config"]
config.name = "xptx-example"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".ptx", ".cu"]
config.test_exec_root = os.path.join(os.path.dirname(__file__), "..", "build")
config.environment["PATH"] = os.pathsep.join((sysconfig.get_path("scripts"), os.environ["PATH"]))
config.environment["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
