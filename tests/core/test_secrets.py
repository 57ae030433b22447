import pytest

from envbuild.core.secrets import is_secret, mask_argument, mask_command, public_url, redact
from envbuild.knowledge.catalog.search import known_packages
from tests.support.common import envbuild

HIDDEN = {
    "https://me:s3cret@a.invalid/simple": "https://***@a.invalid/simple",
    "https://me:s3/cr/et@a.invalid/simple": "https://***@a.invalid/simple",
    "https://me:/s3cret@a.invalid": "https://***@a.invalid",
    "https://me:12/cret@a.invalid/simple": "https://***@a.invalid/simple",
    "http://me:12/cret@127.0.0.1:81/x": "http://***@127.0.0.1:81/x",
    "https://me@lab.org:s@3/c#r?et@a.invalid/x": "https://***@a.invalid/x",
    "git+https://me:s3/cret@a.invalid/ops.git@v1": "git+https://***@a.invalid/ops.git@v1",
    "git+https://me:s3cret@lab/ops.git@v1": "git+https://***@lab/ops.git@v1",
    "ssh://git@a.invalid:22/ops.git@v1": "ssh://***@a.invalid:22/ops.git@v1",
    "https://a.invalid/Zq8xT41k/lab/simple/ops/": "https://a.invalid/***/lab/simple/ops/",
    "(https://a.invalid/priv/my-secret/simple)": "(https://a.invalid/priv/***/simple)",
    "--extra-index-url https://a.invalid/Zq8xT41k/": "--extra-index-url https://a.invalid/***/",
    "pip install -i 'https://a.invalid/Zq8xT41k' x": "pip install -i 'https://a.invalid/***' x",
    "https://a.invalid/t/tk-1/x?token=hush&a=b": "https://a.invalid/t/***/x?token=***&a=***",
    "https://a.invalid/x?auth=hush&jwt=hush&z=hush": "https://a.invalid/x?auth=***&jwt=***&z=***",
    "exceeded with url: /get?pwd=hush (Caused by": "exceeded with url: /get?pwd=*** (Caused by",
    f"invalid token hf_{'aB3' * 11}.": "invalid token ***.",
}


@pytest.mark.parametrize(("text", "shown"), HIDDEN.items())
def test_a_secret_is_masked(text, shown):
    assert redact(text) == redact(shown) == shown


@pytest.mark.parametrize(
    "text",
    [
        "git+https://a.invalid/team/Pointnet2_PyTorch.git@3f2a9c1d7e",
        "git+https://a.invalid:8443/team/ops.git@v1.0",
        "git+https://lab:8443/team/ops@release/1.0",
        "http://[::1]:8080/ops@v1",
        "https://a.invalid/artifactory/api/pypi/pypi-remote/simple/pointnet2-ops/",
        "https://a.invalid/api/v4/projects/12345678/packages/pypi/simple",
        "--find-links https://a.invalid/whl/torch-2.0.0+cu118.html",
        "https://a.invalid:81/x,https://b.invalid/y by me@a.invalid",
    ],
)
def test_an_address_without_one_stays_whole(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    "setting",
    [
        *("HF_TOKEN=x", "WANDB_API_KEY=x", "PGPASSWORD=1", "MYSQL_PWD=x", "SMTP_PASS=123456"),
        *("GH_PAT=x", "OPENAI_APIKEY=x", "API_KEYS=x", "NPM_AUTH=x", "SLURM_JWT=x", "KAGGLE_KEY=x"),
        *("SLACK_WEBHOOK_URL=x", "AWS_SECRET_ACCESS_KEY=/x", "HF_TOKEN_WRITE=x", "githubToken=x"),
        *("DB=postgres://me:x@lab/db", "CFLAGS=-O2 -DAPI_TOKEN=x", f"PLAIN=ghp_{'a' * 36}"),
        *("DBPASS=x", "CONN=host=db user=bob password=x", 'WANDB_CONFIG={"api_key":"x"}'),
    ],
)
def test_a_secret_variable_is_recognised(setting):
    assert is_secret(*setting.split("=", 1))


@pytest.mark.parametrize(
    "setting",
    [
        *("HASH_KEY_BITS=4096", "MAX_TOKENS=4096", "TOKENIZERS_PARALLELISM=false", "TWO_PASS=1"),
        *("SORT_KEY=name", "KEY_FRAME_STEP=1000", "PAD_TOKEN=<pad>", "HF_TOKEN_PATH=/a", "PWD=/a"),
        *("KEYPOINTS=sift", "PATCH=a", "GIT_AUTHOR=a", "HF_TOKEN=", "DATA=/mnt/t/scans/a"),
        *("HF_HUB_DISABLE_IMPLICIT_TOKEN=1", "REMOTE=ssh://git@a.invalid/ops.git"),
        *("DATA_KEY=points", "BYPASS=all", 'CONFIG={"key": "xyz", "max_tokens": "4096"}'),
    ],
)
def test_a_harmless_variable_is_not_taken_for_one(setting):
    assert not is_secret(*setting.split("=", 1))


@pytest.mark.parametrize(
    "command",
    [
        "HF_TOKEN=hush python a.py; export GH_PAT='hush hush'",
        "curl -u bob:hush -d '{\"token\": \"hush\"}'; psql 'host=db password=hush'",
        "wandb --api-key hush --password=hush -v",
        "train --password 'hush hush' '--token=hush hush' wandb.api_key=hush +db.password=hush",
        'run(["login","--password","hush", "--user", "bob", "--token", "--verbose"])',
        "run(['login', '--api-key', 'hush hush', 'WANDB_API_KEY=hush'], {'token': 'hush'})",
        "python -c \"login(token='hush')\"",
        "curl -H 'Authorization: Bearer hush' https://me:hush@a.invalid/?auth=hush",
    ],
)
def test_a_commands_secrets_are_masked_and_nothing_else(command):
    masked = command.replace("hush hush", "***").replace("me:hush", "***").replace("hush", "***")
    assert mask_command(command) == mask_command(masked) == masked


@pytest.mark.parametrize(
    "command",
    [
        "python -c 'print(sorted(a, key=len), f(a, token=t), g(key=\"xyz\"))'",
        'HF_TOKEN=$MINE train --token "$MINE" --max-tokens 4096 --key xyz https://me:$PW@a.invalid',
        "train model.first_stage_key=image --opts MODEL.KEY ema HF_TOKEN --seed 12345678",
        "python -c 'f(a, api_key=os.environ[name], secret=args.secret)'; wandb login --relogin",
        "cat data/t/scans/a.ply; HASH_KEY_BITS=4096 OWN_KEY=a run",
    ],
)
def test_a_command_without_one_stays_whole(command):
    assert mask_command(command, not_secret=["OWN_KEY"]) == command


@pytest.mark.parametrize(
    "start", ["train hub.token=", "train --opts AUTH_TOKEN ", "wandb login --relogin "]
)
def test_a_long_value_is_masked_in_overrides_and_logins(start):
    assert mask_command(f"{start}{'0a' * 20} && ls") == f"{start}*** && ls"


@pytest.mark.parametrize(
    "start", ["train hub.token=", "train --opts AUTH_TOKEN ", "train c.yaml LR 1 DB.PASSWORD "]
)
def test_a_short_value_is_masked_under_a_name_that_leaves_no_doubt(start):
    assert mask_command(f"{start}abc && ls") == f"{start}*** && ls"
    assert mask_command("export HF_TOKEN OTHER") == "export HF_TOKEN OTHER"


def test_a_builds_argument_is_masked_by_its_name():
    arguments = ("token=hush", "-DAPI_KEY=hush", "cmake.define.GH_PAT=hush", "--blas=openblas")
    for argument in arguments:
        assert mask_argument(argument) == argument.replace("hush", "***")


@pytest.mark.parametrize(
    "folder", ["TOKEN", "Zq8xT41k", "9f86d081884c7d659a2f", "123e4567-e89b-12d3-a456-426614174000"]
)
def test_a_lock_gets_no_token_of_a_path(folder):
    assert public_url(f"https://me:a@a.invalid/{folder}/x.whl?a=b") == "https://a.invalid/***/x.whl"


def test_a_lock_gets_ordinary_addresses_whole():
    addresses = [
        "https://a.invalid/pytorch3d/wheels/py38_cu113_pyt1110/PointNetPlusPlus/tokenizers/x.whl",
        "https://a.invalid/team/ops/-/archive/9f86d081884c7d659a2feaa0c55ad015a3bf4f1b/ops.tar.gz",
        "ssh://git@a.invalid/VisionGroup/ops.git",
        *(entry.address for entry in known_packages().values() if entry.address),
    ]
    assert list(map(public_url, addresses)) == addresses


@pytest.mark.heavy
def test_init_copies_no_secret(tmp_path):
    lines = [
        "--extra-index-url https://me:hunter/two@a.invalid/simple",
        f"--extra-index-url https://me:hunter{'x' * 500}@a.invalid/simple",
        "--index-url https://a.invalid/hunter2Zq8x/lab/",
        "ops @ git+https://me:hunter/two@a.invalid/ops.git@v1",
    ]
    (tmp_path / "requirements.txt").write_text("\n".join(lines))
    result = envbuild("init", tmp_path, cwd=tmp_path)
    written = "".join(path.read_text() for path in tmp_path.glob("*.yaml"))
    assert "a.invalid" in written
    assert "hunter" not in written + result.stdout + result.stderr
