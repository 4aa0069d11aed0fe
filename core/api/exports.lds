TEEMS_1 {
  global: teems_*;
  local: *;
};
