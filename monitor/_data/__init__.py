"""The types that pass between the stages. They have no logic of any stage."""
