"""Everything that a stack creates in its GCP project. `cloud.GoogleCloud` joins the parts."""
