import asyncio
from contextlib import closing

import numpy as np
import pytest
import tritonclient.http as triton
import tritonclient.http.aio as triton_async
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

pytestmark = pytest.mark.usefixtures("geyser")
POINTS = np.array([[3.5, 79], [1.75, 95], [np.nan, 54]])
OUTPUTS = ["log_density", "responsibilities", "component", "p_value", "is_anomaly"]


@pytest.fixture
def client(server):
    with closing(triton.InferenceServerClient(f"127.0.0.1:{server.port}")) as connected:
        yield connected


def tensor(name, array, binary=True):
    described = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    return described.set_data_from_numpy(array, binary_data=binary)


def assert_scores(result, expected):
    for name in OUTPUTS:
        assert result.as_numpy(name).tolist() == expected[name]


def test_health_and_metadata(client, shop):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    assert client.is_model_ready("geyser")
    assert client.is_model_ready("geyser", "1")
    assert not client.is_model_ready("geyser", "2")
    metadata = client.get_model_metadata("geyser", "1")
    assert metadata["versions"] == ["1"]
    assert metadata["inputs"] == [{"name": "points", "datatype": "FP64", "shape": [-1, 2]}]
    assert [output["name"] for output in metadata["outputs"]] == OUTPUTS
    assert [item["datatype"] for item in client.get_model_metadata(shop)["inputs"]] == [
        "FP64",
        "BYTES",
    ]


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_one_matrix_scores_as_over_rest(server, client, binary, dtype, compression):
    result = client.infer(
        "geyser",
        [tensor("anything", POINTS.astype(dtype), binary)],
        request_id="r1",
        request_compression_algorithm=compression,
        response_compression_algorithm=compression,
    )
    assert_scores(result, server.score("geyser", POINTS))
    assert (result.get_response()["id"], result.get_response()["model_version"]) == ("r1", "1")


@pytest.mark.parametrize("binary", [True, False])
def test_one_tensor_a_column_in_any_order(server, client, shop, binary):
    kinds = tensor("kind", np.array([["large"], ["größer"]], object), binary)
    result = client.infer(shop, [kinds, tensor("price", np.array([101, 11]))], model_version="1")
    rows = [{"price": 101, "kind": "large"}, {"price": 11, "kind": "größer"}]
    assert_scores(result, server.score(shop, rows))


def test_outputs_are_chosen_and_mix_json_with_binary(server, client):
    wanted = {"p_value": True, "is_anomaly": False, "explanation": True, "component": True}
    result = client.infer(
        "geyser",
        [tensor("points", POINTS)],
        outputs=[triton.InferRequestedOutput(name, binary) for name, binary in wanted.items()],
        parameters={"false_alarm_rate": 0.9},
    )
    expected = server.score("geyser", POINTS, false_alarm_rate=0.9)
    assert [output["name"] for output in result.get_response()["outputs"]] == list(wanted)
    for name in ("p_value", "is_anomaly", "component"):
        assert result.as_numpy(name).tolist() == expected[name]
    assert b'"feature"' in result.as_numpy("explanation")[1]


@pytest.mark.parametrize("binary", [True, False])
def test_the_async_client_with_a_score_key(guarded, binary):
    async def infer():
        async with triton_async.InferenceServerClient(f"127.0.0.1:{guarded.port}") as client:
            assert await client.is_server_ready()
            key = {"Authorization": "Bearer score-only"}
            return await client.infer("geyser", [tensor("x", POINTS, binary)], headers=key)

    assert_scores(asyncio.run(infer()), guarded.score("geyser", POINTS))


def test_errors_reach_the_client_as_messages(client):
    with pytest.raises(InferenceServerException, match=r"\[404\].*absent"):
        client.infer("absent", [tensor("x", POINTS)])
    with pytest.raises(InferenceServerException, match=r"\[422\].*waiting"):
        client.infer("geyser", [tensor("eruptions", np.array([3.6, 1.8]))])


def test_a_kserve_style_request_with_unknown_fields(server):
    matrix = {"name": "input-0", "shape": [1, 2], "datatype": "FP32", "data": [[3.6, 79]]}
    body = {
        "model_name": "geyser",
        "parameters": {"own": 1},
        "inputs": [matrix | {"parameters": None}],
    }
    outputs = server.http.post("/v2/models/geyser/infer", json=body).json()["outputs"]
    assert outputs[0]["data"] == server.score("geyser", [[3.6, 79]])["log_density"]
    assert server.http.get("/v2/health/live").json() == {"live": True, "ready": True}


@pytest.mark.parametrize(
    "fault",
    [
        {"shape": [2, 2]},
        {"shape": [2, 1]},
        {"shape": [-1, 2]},
        {"shape": [0, 10**30], "data": []},
        {"shape": [3, 2], "data": [[1, 2, 3], [4, 5, 6]]},
        {"datatype": "BF16"},
        {"datatype": "BYTES", "data": [{}, []]},
        {"data": [3.6, "soon"]},
        {"data": [[3.6], 79]},
        {"data": None},
        {"parameters": {"binary_data_size": 16}},
    ],
    ids=str,
)
def test_a_malformed_tensor_gets_an_error_body(server, fault):
    matrix = {"name": "x", "shape": [1, 2], "datatype": "FP64", "data": [3.6, 79]}
    response = server.http.post("/v2/models/geyser/infer", json={"inputs": [matrix | fault]})
    assert response.status_code == 422
    assert list(response.json()) == ["error"]


def test_a_lone_column_in_another_case_is_not_taken_for_a_point(client):
    with pytest.raises(InferenceServerException, match="'eruptions' is absent"):
        client.infer("geyser", [tensor("Waiting", np.array([79.0, 54.0]))])


def test_options_may_come_in_the_query(client):
    query = {"false_alarm_rate": 0.999, "from_a_gateway": 1}
    result = client.infer("geyser", [tensor("x", POINTS[:1])], query_params=query)
    assert result.as_numpy("is_anomaly").tolist() == [True]


def test_the_config_says_what_the_metadata_does(server, client, shop):
    assert server.http.get("/v2/").json() == client.get_server_metadata()
    config = client.get_model_config(shop, "1")
    assert (config["name"], config["max_batch_size"]) == (shop, 0)
    assert config["input"][1] == {"name": "kind", "data_type": "TYPE_STRING", "dims": [-1]}
    assert [output["name"] for output in config["output"]] == OUTPUTS


@pytest.mark.parametrize("binary", [True, False])
def test_times_and_entities_are_text_tensors(server, client, hosts, binary):
    columns = {"load": [50.0, 50.0, 0.0], "at": ["2026-01-06T03:00Z"] * 3, "host": [*"abc"]}
    metadata = client.get_model_metadata(hosts)
    assert [x["datatype"] for x in metadata["inputs"]] == ["FP64", "BYTES", "BYTES"]
    assert metadata["outputs"][-1]["name"] == "pooled"
    inputs = [
        tensor(name, np.array(cells, float if name == "load" else object), binary)
        for name, cells in columns.items()
    ]
    result = client.infer(hosts, inputs)
    assert_scores(result, server.score(hosts, list(zip(*columns.values(), strict=True))))
    assert result.as_numpy("is_anomaly").tolist()[:2] == [True, False]
    assert result.as_numpy("pooled").tolist() == [False, False, True]


def test_a_boolean_is_no_number_and_can_flag_just_its_row(server):
    inputs = [{"name": "x", "datatype": "FP64", "shape": [2, 2], "data": [3.6, 79, True, 79]}]
    refused = server.http.post("/v2/models/geyser/infer", json={"inputs": inputs})
    assert refused.status_code == 422
    assert "row 1" in refused.json()["error"]
    parameters = {"on_error": "flag", "explain": "flagged", "top": 1}
    answer = server.http.post(
        "/v2/models/geyser/infer", json={"inputs": inputs, "parameters": parameters}
    )
    outputs = {output["name"]: output["data"] for output in answer.json()["outputs"]}
    assert outputs["is_anomaly"] == [False, True]
    assert [bool(text) for text in outputs["error"]] == [False, True]
    assert outputs["explanation"][0] == "[]"


def test_a_long_json_tensor_named_data_is_answered_in_blocks(client, server):
    points = np.random.default_rng(0).normal([3.5, 70], [1, 10], (12_000, 2))
    outputs = [triton.InferRequestedOutput(name, binary_data=False) for name in OUTPUTS]
    result = client.infer("geyser", [tensor("data", points, binary=False)], outputs=outputs)
    expected = server.score("geyser", points)
    for name in OUTPUTS:
        assert result.as_numpy(name).tolist() == expected[name]
