// A step for the tests of chains, which does as its argument says.
module link #(parameter BYTES = 1) (
  input  logic               clk, rst,
  input  logic [8*BYTES-1:0] s_axis_tdata,
  input  logic [BYTES-1:0]   s_axis_tkeep,
  input  logic               s_axis_tlast, s_axis_tvalid,
  input  logic [3:0]         s_axis_tuser,
  output logic               s_axis_tready,
  output logic [8*BYTES-1:0] m_axis_tdata,
  output logic [BYTES-1:0]   m_axis_tkeep,
  output logic               m_axis_tlast, m_axis_tvalid, m_axis_tuser,
  input  logic               m_axis_tready
);
  // 0 copies. SIEVE keeps the odd bytes, and EARLY only the first word.
  localparam ADD_ONE = 1, SIEVE = 2, FAIL = 3, DEAF = 4, NO_END = 5, BABBLE = 6, EARLY = 7;

  wire [3:0] mode = s_axis_tuser;
  logic has_begun;
  assign s_axis_tready = (!m_axis_tvalid || m_axis_tready) && mode != DEAF
      && !(has_begun && (mode == EARLY || mode == BABBLE));
  assign m_axis_tuser = mode == FAIL;

  always_ff @(posedge clk) begin
    if (m_axis_tready && mode != BABBLE) m_axis_tvalid <= 0;
    if (s_axis_tvalid && s_axis_tready) begin
      {m_axis_tvalid, has_begun} <= 2'b11;
      m_axis_tlast <= mode == EARLY || (s_axis_tlast && mode != NO_END && mode != BABBLE);
      for (int i = 0; i < BYTES; i++) begin
        m_axis_tdata[8*i +: 8] <= s_axis_tdata[8*i +: 8] + 8'(mode == ADD_ONE);
        m_axis_tkeep[i] <= s_axis_tkeep[i] && (mode != SIEVE || s_axis_tdata[8*i]);
      end
    end
    if (rst) {m_axis_tvalid, has_begun} <= 0;
  end
endmodule
