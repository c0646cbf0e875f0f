from gusset.cli.main import main


def test_a_cluster_is_refused_where_nothing_would_run_on_it(tmp_path, capsys):
    assert main(tmp_path, ["baseline", "--cluster=eks", "--from", "a.json"]) == 1
    assert "--cluster has no effect" in capsys.readouterr().err
