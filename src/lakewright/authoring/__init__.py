"""What a newcomer needs before there is a table: a project, a draft contract, and a comparison of formats."""
