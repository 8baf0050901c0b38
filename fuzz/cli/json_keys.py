"""What `--json` prints, as the end of each command's help."""

_RUNNING = """`seed`, `device`, `emulated`, `gpus` (route → device), `cases`, `seconds`,
`cpu_seconds` (with the workers), `interrupted`, `routes` (name → verdict → count), `left_out` and
`not_tested` (route → reason), `findings`, `unconfirmed`, `harness_faults`, `run_folder`,
`report`"""

RUN = f"""--json has {_RUNNING}, `with`, `without`, `settings`, `models` (that the cases had),
`kernels` (route → names), `cpu_split` (part → seconds), `shard`, `machines` (worker → cases),
`notices`, `explained` and `presumed` (failures), `route_seconds` (without importing and shrinking),
`steer`, `pairs` (route → `possible`, `judged`, `holes`: feature → those that it never met) and
`not_reached`.

A finding has `id`, `path`, `new`, `status`, `route`, `stage`, `verdict`, `features`, `gpu_only`,
`gpu`, `emulated`, `lies_in`, `shrunk`, `machine`, `title`, `diagnosis`, `hits`, `presumed` (of
those), `bundled` (its id in seqfuzz's own corpus) and `routes` (name → hits)."""

MERGE = "--json has the keys of `run`."

CHECK = f"""--json has {_RUNNING}, `model` and `against` (`path`, `format`, `sha256`, `part`),
`matched` (`inputs`, `outputs`, `states`), `compression` (`kind`, `error`, `activations`),
`settings`, `in_effect` and `versions` (by route), `fidelity` (route → `output`, `measure`, `top1`,
`rows`, `mean`, `largest`, `by_position`), `served` (move → cases), `longest_stream`, `inconclusive`
(reason → cases), `inputs` (name → `dtype`, `shape`, `role`), `states` (input → output),
`variables`, `axes` (name → least and largest size), `random_outputs`, `home`, `refused`,
`first_result_seconds`, `relations` (oracle → cases), `not_holding`, `budget_used` and `cautions`. A
finding is as for `run`, with `node`, `nodes` and `files`."""

LIST = """--json has `findings`, `counts` (by status, of the whole corpus) and `damaged`. A finding
has `id`, `path`, `title`, `status`, `kind` (values, inconsistent, shape, dtype, names, accepted,
crash, hang or error), `impact` (`is_corner_case`, `why_corner_case`, `is_loud`, `needs_setting`,
`needs_extreme_values`), `verdict`, `stage`, `route`, `device`, `gpu_only`, `gpu`, `emulated`,
`features`, `lies_in`, `diagnosis`, `reason`, `spec`, `upstream`, `duplicate_of`, `origin`,
`versions` and `releases`."""

SHOW = """--json has the keys of a finding of `list`, `note`, `routes` (name → verdict), `alike`
(ids) and `facts` (the screen's lines, whose wording may change)."""

BISECT = """--json has `id`, `package`, `first_bad`, `last_bad`, `last_good`, `first_fixed` (empty
if there is none), `skipped` and `tried` (version → `result`, `reason`)."""

REPLAY = """--json has `counts` (by result), `not_tested` (sentences), `damaged` and `entries`: each
with `id`, `path`, `title`, `status`, `result`, `reason`, `gpu`, `emulated` and `bug` (present,
absent, different or unknown)."""

DIFF = """--json has `seed`, `emulated`, `gpus`, `versions` (package → `old`, `new`), `lost_routes`,
`cases` (`old`, `new`), `unconfirmed`, `harness_faults`, `run_folder`, and `broke`, `fixed`,
`changed`, `unchanged` and `not_compared`: findings as for `list`, with `fuzzed`, and with `old` and
`new` as the `bug` of `replay`."""

ROUTES = """--json has `routes`: name → `ready`, `versions`, `devices`, `gpu`, `problem`. With
--verify it has `route`, `verdicts` (verdict → count), `known` (id → hits) and `failures`
(`verdict`, `features`, `message`)."""

ENVIRONMENTS = "--json has `environments`: name → `python` (null for emulated), `packages`."
