from greenflag.policies.pack import serve

serve()
